"""Reads the settings files that users write, into validated and frozen objects."""
