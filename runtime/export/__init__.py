"""From a controller's blocks to C: a typed form of each body, and a printer."""
