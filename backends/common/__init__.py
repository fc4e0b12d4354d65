"""What the C and LLVM back ends share."""
