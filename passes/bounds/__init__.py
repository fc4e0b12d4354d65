"""What values a tensor can hold, and the passes that profit from knowing."""

PASSES = {
    "expand-ufuncs": "expand:ExpandUfuncs",
    "fuse-tables": "fuse:FuseTables",
    "measure-bounds": "measure:MeasureBounds",
    "narrow-integers": "narrow:NarrowIntegers",
    "prove-bounds": "prove:ProveBounds",
    "strip-bounds": "prove:StripBounds",
}
