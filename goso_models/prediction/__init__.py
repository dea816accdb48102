"""The prediction loop."""
