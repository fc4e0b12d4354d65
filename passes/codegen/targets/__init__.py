"""One folder for each instruction set."""
