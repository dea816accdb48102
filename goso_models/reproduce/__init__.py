"""Rerunning the paper's five tables, and testing its claims."""
