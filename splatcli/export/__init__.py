"""`ns-splat export`."""
