"""The stored format of a run."""
