"""The long-lived process on a target. It needs only the standard library, since it installs the rest."""
