"""The files that users write, in; validated and frozen objects, out."""
