"""Training graphs: deriving gradients, and updating what learns."""

PASSES = {
    "autodiff": "autodiff:Autodiff",
    "fingerprint-model": "identity:FingerprintModel",
    "name-parameters": "naming:NameParameters",
}
WITHOUT_PASSES = ("rules",)
