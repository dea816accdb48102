"""Annotation files, archives, downloads and pixels."""
