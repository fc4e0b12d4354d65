"""Training graphs: deriving gradients, and updating what learns."""

PASSES: dict[str, str] = {}
