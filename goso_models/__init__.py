"""Reference models for the GOSO benchmark."""
