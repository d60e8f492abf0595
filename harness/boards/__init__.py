"""The link to a target: reaches it, provides its runtime, and copies files to it by content hash."""
