"""Recognising a data folder, splitting it and seeding it."""
