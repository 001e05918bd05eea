"""NumPy for block bodies: which functions the engines have, and each that they lack as plain loops."""
