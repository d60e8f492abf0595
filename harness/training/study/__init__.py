"""The survey's comparison of backbones."""
