"""The protocol's rules, and the split folder on disk."""
