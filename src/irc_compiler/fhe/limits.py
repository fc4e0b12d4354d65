"""What Concrete can compute."""

MOST_TABLE_BITS = 10
"""Beyond it Concrete splits values into residues, and its release 2.11 then gives some wrong results."""
