"""The arithmetic of quantised values, in NumPy."""
