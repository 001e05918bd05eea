"""Generative fixed-filter ANC with a Kalman filter: a CNN chooses which bands of a fixed filter to play."""
