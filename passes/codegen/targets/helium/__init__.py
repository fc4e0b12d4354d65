"""int8 kernels for the Cortex-M cores that have Helium (MVE)."""
