"""One straightforward kernel for every op, on every target. Tuned kernels undercut their cost."""
