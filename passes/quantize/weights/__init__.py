"""Methods that choose a float model's quantised weights."""

PASSES = {"equalize": "equalize:Equalize", "quantize-weights": "quantize:QuantizeWeights"}
