"""Readers for labelled image and table data sets."""
