"""What a training step is made of: a pass over each view, and the parts that act on it."""
