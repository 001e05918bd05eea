"""Files that are written whole, versioned folders, fingerprints, and the cache."""
