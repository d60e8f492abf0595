"""Accuracy and agreement, from answers computed on the targets."""
