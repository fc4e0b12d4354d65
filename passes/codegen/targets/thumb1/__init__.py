"""The Cortex-M0: the portable kernels, with their inner loops in Thumb-1 assembly."""
