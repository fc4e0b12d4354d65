"""What the rules for ATen ops are written with: the table, a call's arguments, and traced tensors."""
