"""The physical side: paths, transducers, ducts and rooms."""
