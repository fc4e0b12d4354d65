"""The pass manager: builds or parses a pipeline, and runs it under instrumentation."""

from irc_compiler.passes.manager.pipeline import NamedPipeline

__all__ = ["NamedPipeline"]
