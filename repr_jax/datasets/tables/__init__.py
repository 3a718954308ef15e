"""Tabular data sets: delimited text files and synthetic tables."""
