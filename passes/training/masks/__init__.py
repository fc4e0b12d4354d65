"""Passes that keep what the backward pass needs to know of a clamp in one bit for each element."""

PASSES = {
    "fuse-masked": "fuse:FuseMasked",
    "pack-clamp-masks": "pack:PackClampMasks",
}
