"""What pipelines are made of: the runtime, networks, images, tensors and the stopwatch."""
