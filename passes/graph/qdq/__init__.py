"""From float ops between conversions, as ONNX spells a quantised model, to integer ops."""

PASSES = {"fuse-qdq": "fuse:FuseQdq"}
