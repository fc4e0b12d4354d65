"""What the two dialects share: the base of ops, their properties, tensor types and functions."""
