"""The machines that we generate code for."""

from dataclasses import dataclass, replace

from irc_compiler.ir.errors import IrcError

HOST_FEATURES = ("avx2", "fma")
"""The CPU features that host kernels can use, by LLVM's names."""


@dataclass(frozen=True)
class Target:
    name: str
    backend: str
    """`llvm` or `c`."""
    features: frozenset[str] = frozenset()

    def has(self, *features: str) -> bool:
        return self.features.issuperset(features)


def _core(name: str, *features: str) -> Target:
    return Target(name, "c", frozenset(features))


TARGETS = {
    target.name: target
    for target in (
        Target("host", "llvm"),
        Target("c", "c"),
        _core("cortex-m0", "thumb1"),
        _core("cortex-m4", "dsp"),
        _core("cortex-m7", "dsp"),
        _core("cortex-m33", "dsp"),
        _core("cortex-m55", "dsp", "mve"),
    )
}


def detected_features() -> frozenset[str]:
    from llvmlite import binding

    present = binding.get_host_cpu_features()
    return frozenset(feature for feature in HOST_FEATURES if present.get(feature))


def find_target(name: str, features: str = "native") -> Target:
    """`features` replaces the host's detected ones: `none`, or names joined by `+`."""
    if name not in TARGETS:
        raise IrcError(f"unknown target {name!r}; the targets are {', '.join(TARGETS)}")
    target = TARGETS[name]
    if target.backend != "llvm":
        if features != "native":
            raise IrcError(f"CPU features can be chosen for the host only, not for {name}")
        return target
    if features == "native":
        return replace(target, features=detected_features())
    chosen = frozenset(features.split("+")) - {"none"}
    for unknown in sorted(chosen.difference(HOST_FEATURES)):
        raise IrcError(f"unknown CPU feature {unknown!r}; the features are {', '.join(HOST_FEATURES)}")
    return replace(target, features=chosen)
