"""Named pipelines."""

PASSES = {
    "simplify": "standard:Simplify",
    "prepare": "standard:Prepare",
    "fuse": "standard:Fuse",
    "compile": "standard:Compile",
}
