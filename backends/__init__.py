"""Printers and runners of the loop IR."""
