"""What both methods need: a rasterizer, a loss, captures, and a repaired Nerfstudio."""
