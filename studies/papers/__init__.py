"""Both papers' experiments."""

from .reproduction import reproduce

__all__ = ["reproduce"]
