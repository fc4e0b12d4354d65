"""The pass that gives each computation one spelling."""

from dataclasses import dataclass

from irc_compiler.passes.rewriting import RulePass
from irc_compiler.passes.simplify import convolution_rules, shape_rules, value_rules


@dataclass(frozen=True)
class Canonicalize(RulePass):
    """Drop ops that do nothing, merge chains of like ops, and prefer the cheaper of two equal forms."""

    name = "canonicalize"
    rules = (*shape_rules.RULES, *value_rules.RULES, *convolution_rules.RULES)
