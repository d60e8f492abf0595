"""The HTML page, and pictures of answers."""
