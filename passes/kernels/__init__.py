"""Kernel generators: each turns one graph op into a function of the loop dialect."""
