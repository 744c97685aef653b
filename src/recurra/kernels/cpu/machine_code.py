"""LLVM IR to callable machine code, by way of the user's cache folder.

Object files are loaded with llvmlite alone, so a warm start does not pay for importing Numba.
"""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from recurra.files import atomic_write
from recurra.kernels.cpu.target import Target

_EXPORTED = "recurra_"
_lock = threading.RLock()  # LLVM's global context is not thread-safe
_loaded: dict[str, llvm.ExecutionEngine] = {}


def load(target: Target, identity: str, make_ir: Callable[[], str]) -> Callable[[str], int]:
    """A lookup of the addresses of the `recurra_*` functions. `identity` must tell this IR from any other we make."""
    key = hashlib.sha256(f"{_generator_digest()} {target} {identity}".encode()).hexdigest()
    with _lock:
        if key not in _loaded:
            path = Path(os.environ.get("RECURRA_CACHE_DIR") or user_cache_path("recurra")) / f"{key}.o"
            code = _read(path)
            if code is None:
                code = target.machine().emit_object(optimise(target, make_ir()))
                with suppress(OSError, ValueError):  # a read-only home costs a compile each run, and nothing else
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with atomic_write(path) as file:
                        file.write(hashlib.sha256(code).digest() + code)
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _loaded[key] = engine
        return lambda name: _loaded[key].get_function_address(_EXPORTED + name)


def optimise(target: Target, ir_text: str) -> llvm.ModuleRef:
    machine, module = target.machine(), llvm.parse_assembly(ir_text)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    for function in module.functions:
        if not function.is_declaration and not function.name.startswith(_EXPORTED):
            function.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    needs = [each.name for each in module.functions if each.is_declaration and not each.name.startswith("llvm.")]
    if needs:  # such as Numba's code for raising an exception, which a process that loads the object may not have
        raise RuntimeError(f"A kernel must stand alone, but this one calls {', '.join(needs)}.")
    return module


def _read(path: Path) -> bytes | None:
    """None for a missing or damaged file: running half an object file would crash the process."""
    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(content[32:]).digest() == content[:32]:
            return content[32:]
    return None


@cache
def _generator_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest() + llvmlite.__version__
