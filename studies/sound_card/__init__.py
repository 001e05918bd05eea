"""Measuring and cancelling through a sound card."""
