"""Posing a folder of bare photos."""
