"""The graph dialect: pure ops on static tensors."""
