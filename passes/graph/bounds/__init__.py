"""What values a tensor can hold, and the passes that profit from knowing."""

PASSES = {
    "drop-checks": "checks:DropChecks",
    "expand-ufuncs": "expand:ExpandUfuncs",
    "fuse-tables": "fuse:FuseTables",
    "measure-bounds": "measure:MeasureBounds",
    "narrow-integers": "narrow:NarrowIntegers",
    "prove-bounds": "prove:ProveBounds",
    "strip-bounds": "prove:StripBounds",
}
