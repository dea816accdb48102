"""The methods, and the two protocols that they follow."""
