"""Entries, boards and comparisons."""
