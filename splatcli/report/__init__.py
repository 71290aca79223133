"""`ns-splat report`."""
