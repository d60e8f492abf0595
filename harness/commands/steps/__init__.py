"""The steps of commands that drive a board and store what comes back."""
