"""What a chip can compute in integers, as data."""

PASSES = {"check-capabilities": "check:CheckCapabilities"}
