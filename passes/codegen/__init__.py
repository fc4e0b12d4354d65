"""From graph ops to loops: kernels, the targets that list them, and the passes that call them."""

WITHOUT_PASSES = ("targets",)
