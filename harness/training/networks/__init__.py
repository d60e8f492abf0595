"""The networks: backbones by name, the classifier and the SSD detector."""
