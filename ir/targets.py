"""The machines that we generate code for."""

import platform
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from irc_compiler.ir.support.errors import IrcError
from irc_compiler.ir.support.plugins import Chip, added, by_name


@dataclass(frozen=True)
class Feature:
    architecture: str
    implies: tuple[str, ...] = ()
    """All that every CPU with this feature has too."""


HOST_FEATURES = {
    "avx2": Feature("x86_64"),
    "fma": Feature("x86_64"),
    "avxvnni": Feature("x86_64", ("avx2", "fma")),
    "avx512vl": Feature("x86_64", ("avx2", "fma")),
    "avx512bw": Feature("x86_64", ("avx2", "fma", "avx512vl")),
    "avx512vnni": Feature("x86_64", ("avx2", "fma", "avx512vl", "avx512bw")),
    "neon": Feature("aarch64"),
    "dotprod": Feature("aarch64", ("neon",)),
}
"""The CPU features that host kernels can use, by LLVM's names."""


@dataclass(frozen=True)
class Target:
    name: str
    backend: str
    """`llvm` or `c`."""
    features: frozenset[str] = frozenset()
    microcontroller: bool = False
    """It has no cache and no vectorising C compiler, and it runs in an emulator here."""
    slow_fma: bool = False
    """A fused multiply-add takes more cycles than a multiplication and an addition."""
    overread_bytes: int = 0
    """How far its kernels may read past the end of the arena or of a constant."""
    chip: Chip | None = None
    """The plugin's target that this was found through."""

    def has(self, *features: str) -> bool:
        return self.features.issuperset(features)


def _core(name: str, *features: str, slow_fma: bool = False) -> Target:
    return Target(name, "c", frozenset(features), microcontroller=True, slow_fma=slow_fma)


TARGETS = {
    target.name: target
    for target in (
        Target("host", "llvm", overread_bytes=128),
        Target("c", "c"),
        _core("cortex-m0", "thumb1"),
        _core("cortex-m4", "dsp", slow_fma=True),
        _core("cortex-m7", "dsp"),
        _core("cortex-m33", "dsp", slow_fma=True),
        _core("cortex-m55", "dsp", "mve"),
    )
}


def host_architecture() -> str:
    """Of this process. On Windows for Arm, `platform` says ARM64 even to a Python for x86-64."""
    on_windows = sys.platform == "win32"
    machine = sysconfig.get_platform().removeprefix("win-") if on_windows else platform.machine().lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(machine, machine)


def architecture_of(features: Iterable[str]) -> str:
    """The one that these host features belong to. Without any, it is this machine's."""
    found = {HOST_FEATURES[name].architecture for name in features if name in HOST_FEATURES}
    if len(found) > 1:
        raise IrcError(f"no CPU has features of both {' and '.join(sorted(found))}")
    return found.pop() if found else host_architecture()


@cache
def detected_features() -> frozenset[str]:
    if host_architecture() == "aarch64":
        import numpy as np

        # What LLVM reports on Arm depends on the operating system.
        simd = np.show_config(mode="dicts").get("SIMD Extensions", {})
        has_dot_product = "ASIMDDP" in (*simd.get("baseline", ()), *simd.get("found", ()))
        return frozenset(("neon", "dotprod") if has_dot_product else ("neon",))
    if host_architecture() != "x86_64":
        return frozenset()

    from llvmlite import binding

    present = binding.get_host_cpu_features()
    # A hypervisor can hide a feature and still show those that build on it.
    return frozenset(
        name for name, feature in HOST_FEATURES.items() if all(map(present.get, (name, *feature.implies)))
    )


def _named(name: str) -> Target:
    chips = added("target", lambda plugin: by_name(plugin.targets), TARGETS)  # refuses one of our names
    if name in TARGETS:
        return TARGETS[name]
    if name not in chips:
        raise IrcError(f"unknown target {name!r}; the targets are {', '.join([*TARGETS, *chips])}")
    if (core := chips[name].core) not in TARGETS:
        raise IrcError(f"the core of {name!r} must be one of {', '.join(TARGETS)}, found {core!r}")
    return replace(TARGETS[core], chip=chips[name])


def find_chip(name: str) -> Chip | None:
    """None for a built-in target. Unlike `find_target`, it does not load LLVM to look at the host's CPU."""
    return _named(name).chip


def find_target(name: str, features: str = "native") -> Target:
    """`features` replaces the host's detected ones: `none`, or names joined by `+`."""
    target = _named(name)
    if target.backend != "llvm":
        if features != "native":
            raise IrcError(f"CPU features can be chosen for the host only, not for {name}")
        return target
    if features == "native":
        return replace(target, features=detected_features())
    chosen = frozenset(features.split("+")) - {"none"}
    for unknown in sorted(chosen.difference(HOST_FEATURES)):
        raise IrcError(f"unknown CPU feature {unknown!r}; the features are {', '.join(HOST_FEATURES)}")
    architecture_of(chosen)  # refuses a mixture
    return replace(target, features=chosen.union(*(HOST_FEATURES[name].implies for name in chosen)))
