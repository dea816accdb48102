"""Searching a folder of photographs with `regions`."""
