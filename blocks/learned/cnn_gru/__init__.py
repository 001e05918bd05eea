"""A CNN-GRU with multi-head attention, which gives a control filter's taps once a frame."""
