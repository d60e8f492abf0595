"""All that runs on a target.

Python 3.9, with the standard library, numpy, Pillow, psutil and the runtime alone. The server
imports only the standard library, so it also runs on a board that has no runtime yet.
"""
