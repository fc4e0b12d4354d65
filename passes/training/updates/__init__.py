"""Passes that keep the backward pass and the update of a training step small in memory."""

PASSES = {
    "fuse-update": "fuse:FuseUpdate",
    "fuse-weight-parts": "parts:FuseWeightParts",
    "hoist-updates": "hoist:HoistUpdates",
}
