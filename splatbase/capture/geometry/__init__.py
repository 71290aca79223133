"""Checking that a data set's cameras and points explain its photos."""
