"""Recipes for the models and images that the repository holds, and those its tests and benchmarks make."""
