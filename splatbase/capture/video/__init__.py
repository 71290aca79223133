"""From videos to photos."""
