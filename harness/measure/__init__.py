"""Plans the cells, drives the agents, and collects their samples."""
