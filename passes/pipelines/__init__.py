"""Named pipelines."""

PASSES = {
    "simplify": "standard:Simplify",
    "updates": "standard:Updates",
    "prepare": "standard:Prepare",
    "fuse": "standard:Fuse",
    "compile": "standard:Compile",
    "quantize": "quantize:Quantize",
    "train": "train:Train",
}
