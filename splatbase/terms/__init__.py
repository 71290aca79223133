"""The parts that any recipe may have."""
