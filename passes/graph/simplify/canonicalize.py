"""The pass that gives each computation one spelling."""

from dataclasses import dataclass

from irc_compiler.passes.graph.rewriting import RulePass
from irc_compiler.passes.graph.simplify import (
    arithmetic_rules,
    indexing_rules,
    linear_rules,
    reduction_rules,
    shape_rules,
    value_rules,
)


@dataclass(frozen=True)
class Canonicalize(RulePass):
    """Drop ops that do nothing, merge chains of like ops, and prefer the cheaper of two equal forms."""

    name = "canonicalize"
    rules = (
        *shape_rules.RULES,
        *indexing_rules.RULES,
        *value_rules.RULES,
        *arithmetic_rules.RULES,
        *reduction_rules.RULES,
        *linear_rules.RULES,
    )
