"""The layers that the methods are made of."""
