"""Reading the sound and path files that users have."""
