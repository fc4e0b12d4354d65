"""Prints loop IR as LLVM IR, and compiles that for the host."""
