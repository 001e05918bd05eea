"""Filters, delays, frames and vectors."""
