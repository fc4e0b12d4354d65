"""From a layer's sums to its stored results."""
