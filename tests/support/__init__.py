"""Real servers, emulated boards and model files for the tests and benchmarks."""
