"""Real processes: alone, as two under torchrun, or as two that stand for two machines. All talk over loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

_PATHS = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
ENVIRONMENT = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(_PATHS)}


def start(*arguments, folder=None, **environment):
    command, environment = [sys.executable, *map(str, arguments)], ENVIRONMENT | environment
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, env=environment, **pipes)


def finish(process):
    """Its exit status and what it said."""
    try:
        said = process.communicate(timeout=200)[1]
    finally:
        process.terminate()
    return process.returncode, said


def torchrun(*arguments):
    place = ["--master-addr=127.0.0.1", f"--master-port={_free_port()}"]
    return start("-m", "torch.distributed.run", "--nproc-per-node=2", *place, *arguments)


def two_machines(folders, *arguments):
    """A process in each folder, with the variables that torchrun would set on two machines."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(_free_port()), "WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    return [start(*arguments, folder=folder, RANK=str(rank), **job) for rank, folder in enumerate(folders)]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
