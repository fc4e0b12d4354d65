"""Passes that find the backward pass's own ops in a graph that spells them out in general ones."""

PASSES = {
    "casts-to-views": "views:CastsToViews",
    "fuse-backward-operands": "operands:FuseBackwardOperands",
    "fuse-gradient-normalization": "normalization:FuseGradientNormalization",
    "recognize-weight-gradients": "weight_gradients:RecognizeWeightGradients",
}
