"""Rewrites of the graph that know no target."""
