"""Reaches a target, provides its runtime, and copies files to it by content hash."""
