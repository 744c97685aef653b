"""Compiles layers' kernels for a GPU that is not here, and prints a line of JSON for each.

It is a script because one process cannot both compile Triton and interpret it. Usage: capability, then cases.
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from torch.nn.utils.rnn import pack_padded_sequence
from triton.backends.compiler import GPUTarget
from user_cells import FORMULAS, INPUT, Composed, Formula

from recurra import nn
from recurra.kernels import backend
from recurra.kernels.gpu import kernel, scan


def pretend_to_have(capability, compiled):
    """Triton binds and specialises the real arguments, compiles, and stops short of the launch."""
    driver = SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda device: 0)
    driver.get_current_target = lambda: GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)
    run = triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **options: compiled.append(run(*args, **options | {"warmup": True}))
    backend._is_for_triton = backend.uses_gpu_paths = lambda *_: True
    backend.cudnn_is_faster = lambda *_: False
    kernel._multiprocessors = lambda device: 108


def run_case(case):
    """A case is kind:hidden:dtype:input, such as LSTM:64:float32:packed."""
    kind, hidden, dtype, form = case.split(":")
    name, _, option = kind.partition("+")
    options = {"norm": {"layer_norm": True}, "cho": {"reset_after": False}, "drop": {"recurrent_dropout": 0.5}}
    if name.endswith("Cell"):
        layer = nn.Recurrent(getattr(nn, name)(32, int(hidden)), bidirectional=True)
    else:
        layer = getattr(nn, name)(32, int(hidden), bidirectional=True, **options.get(option, {}))
    layer.to(getattr(torch, dtype))
    for batch, steps in ((2, 3), (16, 1)):
        x = torch.zeros(steps, batch, 32, dtype=getattr(torch, dtype), requires_grad=True)
        marks = {"lengths": [steps] * batch, "resets": torch.zeros(steps, batch, dtype=torch.bool)}
        if form == "packed":
            layer(pack_padded_sequence(x, marks["lengths"]))[0].data.sum().backward()
        else:
            layer(x, **marks if form == "ragged" else {})[0].sum().backward()


def run_own_cell(name, kernels):
    """A case is own:name:resident or own:name:spread, with a formula's name or a composed cell's seed."""
    layer = nn.Recurrent(Composed(int(name)) if name.isdigit() else Formula(FORMULAS[name]))
    with mock.patch.object(scan, "resident_kernels", lambda *_: ()) if kernels == "spread" else nullcontext():
        layer(torch.zeros(3, 2, INPUT, requires_grad=True), lengths=[3, 1])[0].sum().backward()


def resources(compiled):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "scan.cubin")).write_bytes(compiled.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path], text=True)
    registers, spilled = (int(re.search(rf"{name}:(\d+)", usage)[1]) for name in ("REG", "STACK"))
    return {
        "registers": registers * 32 * compiled.metadata.num_warps,
        "spilled": spilled,
        "shared": compiled.metadata.shared,
        "is_spread": "atom." in compiled.asm["ptx"],
        "cuts_to_tf32": ".tf32" in compiled.asm["ptx"] and "cvt.rna.tf32" not in compiled.asm["ptx"],
        "tensor_cores": "mma." in compiled.asm["ptx"],
    }


def main(capability, *cases):
    compiled = []
    pretend_to_have(int(capability), compiled)
    for case in cases:
        compiled.clear()
        run_own_cell(*case.split(":")[1:]) if case.startswith("own") else run_case(case)
        print(json.dumps({"case": case, "kernels": [resources(each) for each in dict.fromkeys(compiled)]}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
