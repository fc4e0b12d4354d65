"""What the Arm targets share: assemblers, and single instructions for loop IR."""
