"""int8 kernels for the Cortex-M cores that have the DSP extension."""
