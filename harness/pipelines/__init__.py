"""What the controller knows of each built-in pipeline: its checks, scoring and drawing."""
