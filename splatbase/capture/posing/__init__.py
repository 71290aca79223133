"""Posing a folder of bare photos with pycolmap."""
