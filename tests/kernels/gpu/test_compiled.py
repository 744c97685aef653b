"""The kernels build for real GPUs, and fit on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from user_cells import FORMULAS

SMALLEST_SHARED_BYTES, A100_SHARED_BYTES = 99 * 1024, 163 * 1024
# Each case, and whether it is (spread, on tensor cores).
QUICK = {
    "LSTM:64:float32:packed": (False, False),
    "GRU:128:bfloat16:ragged": (False, True),
    "LSTM+norm:200:float32:ragged": (True, True),
}
MORE = {
    "RNN:1:float32:ragged": (False, False),
    "GRU+cho:20:float16:dense": (False, False),
    "LSTM+norm:48:float32:ragged": (False, False),
    "SLSTMCell:48:bfloat16:packed": (False, False),
    "IndRNNCell:2048:float32:dense": (False, False),
    "LSTM:128:float16:dense": (False, True),
    "LSTM+drop:128:float32:ragged": (True, True),
    "PeepholeLSTMCell:128:float32:dense": (True, False),
    "GRU+cho:333:bfloat16:packed": (True, True),
    "LSTM+norm:200:float16:dense": (True, True),
    "LSTM:650:float32:dense": (True, True),
    "LSTM:2048:bfloat16:ragged": (True, True),
}


def compiled(capability, cases):
    script = Path(__file__).with_name("compile_ahead.py")
    paths = os.pathsep.join([str(script.parents[2]), *sys.path])
    environment = os.environ | {"RECURRA_BACKEND": "fused", "TRITON_INTERPRET": "0", "PYTHONPATH": paths}
    printed = subprocess.check_output([sys.executable, script, str(capability), *cases], env=environment, text=True)
    results = {result["case"]: result["kernels"] for result in map(json.loads, printed.splitlines())}
    assert list(results) == list(cases)
    return results


@pytest.mark.full
@pytest.mark.parametrize("kernels", ["resident", "spread"])
def test_users_cells_compile(kernels):
    results = compiled(90, [f"own:{name}:{kernels}" for name in [*FORMULAS, *range(20)]])
    assert {len(found) for found in results.values()} == {2}


@pytest.mark.parametrize("cases", [QUICK, pytest.param(MORE, marks=pytest.mark.full)], ids=["quick", "more"])
@pytest.mark.parametrize("capability", [80, 90, pytest.param(86, marks=pytest.mark.full)])
def test_kernels_compile_once_for_all_sizes_and_fit(capability, cases):
    for case, kernels in compiled(capability, cases).items():
        assert len(kernels) == 2, f"{case} has a forward and a backward kernel, whatever the batch and length"
        for kernel in kernels:
            assert (kernel["is_spread"], kernel["tensor_cores"]) == cases[case], case
            assert kernel["registers"] <= 65_536, case
            assert not kernel["cuts_to_tf32"], case
            assert kernel["spilled"] == 0, case
            # A resident kernel that does not fit gives way to the spread one, which must fit anywhere.
            assert kernel["shared"] <= (SMALLEST_SHARED_BYTES if kernel["is_spread"] else A100_SHARED_BYTES), case


@pytest.mark.full
def test_the_script_for_a_gpu_gets_through_its_rehearsal():
    subprocess.run([sys.executable, Path(__file__).parents[3] / "benchmarks/layers/gpu.py"], check=True)
