"""Splats as files for other programs."""
