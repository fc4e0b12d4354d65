"""From a float graph and sample inputs to a graph of integers."""

PASSES: dict[str, str] = {}
