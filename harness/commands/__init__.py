"""One module for each use. The command line and the Python interface both call these."""
