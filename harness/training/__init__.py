"""The papers' networks and protocols. The only package that imports PyTorch."""
