"""From the graph dialect to the loop dialect."""

PASSES = {"select-kernels": "select:SelectKernels", "lower-to-loops": "to_loops:LowerToLoops"}
