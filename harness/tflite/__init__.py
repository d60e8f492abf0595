"""Reads and quantizes model files."""
