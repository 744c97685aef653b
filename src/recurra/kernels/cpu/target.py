"""The processor's vector unit."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    lanes: int  # float32 values in a vector register
    registers: int

    @property
    def tile_rows(self) -> int:
        return 6

    @property
    def tile_vectors(self) -> int:
        """A tile's sums fill three quarters of the registers; weights and one input value take the rest."""
        return self.registers // 8

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.cpu, self.features, opt=3, codemodel="jitdefault", jit=True)


VECTOR_UNITS = {"avx512": (16, 32), "avx2": (8, 16), "neon": (4, 32), "sse": (4, 16)}


@cache
def current_target() -> Target:
    """The host. RECURRA_VECTOR_UNIT makes it use another unit's vector width and register count."""
    forced_unit = os.environ.get("RECURRA_VECTOR_UNIT")
    triple, features = llvm.get_process_triple(), llvm.get_host_cpu_features()
    if triple.startswith(("aarch64", "arm64")):
        unit = "neon"
    else:
        unit = "avx512" if features.get("avx512f") else "avx2" if features.get("avx") else "sse"
    if forced_unit and forced_unit not in VECTOR_UNITS:
        raise ValueError(f"RECURRA_VECTOR_UNIT is {forced_unit!r}; it must be one of {', '.join(VECTOR_UNITS)}.")
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), *VECTOR_UNITS[forced_unit or unit])
