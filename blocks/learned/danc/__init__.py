"""Deep ANC, a convolutional recurrent network on short-time spectra (Zhang and Wang, 2021)."""
