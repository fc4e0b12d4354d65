"""Named pipelines."""

PASSES = {"simplify": "standard:Simplify", "fuse": "standard:Fuse", "compile": "standard:Compile"}
