"""The process that is measured: one for each load of a model."""
