"""Transformations of the IR, and the manager that runs them."""

WITHOUT_PASSES = ("manager",)
