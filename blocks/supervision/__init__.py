"""Keeping any controller from making the noise louder."""
