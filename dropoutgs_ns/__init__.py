"""DropoutGS (Xu et al., CVPR 2025): splats from a handful of photos."""
