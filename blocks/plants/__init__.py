"""Plants: what a controller works against. Ducts, rooms and measured paths."""
