"""Recordings and generated noise."""
