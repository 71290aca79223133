"""The `ns-splat` command."""
