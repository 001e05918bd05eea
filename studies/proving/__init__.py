"""The proving ground: any system, on seeded scenes that nobody chose."""
