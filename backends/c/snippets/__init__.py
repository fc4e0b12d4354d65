"""Pieces of C that a source file takes as it needs them."""
