"""The command line: all printing, and the one mapping from errors to exit codes."""
