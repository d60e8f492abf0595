"""All that runs on a target: Python 3.9, with at most numpy, Pillow, psutil and the runtime."""
