"""The stored format, its statistics and its tables."""
