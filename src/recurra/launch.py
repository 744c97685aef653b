"""What torchrun's environment says of this process. It imports no torch."""

import os


def is_one_of_several() -> bool:
    return {"RANK", "MASTER_ADDR"} <= os.environ.keys() and os.environ.get("WORLD_SIZE", "1") != "1"


def is_writer() -> bool:
    """Only the first process writes results. Other machines need not even have the folders."""
    return not is_one_of_several() or os.environ["RANK"] == "0"


def local_rank() -> int | None:
    """This process's place on its machine, which is also the GPU that torchrun means it to use."""
    return int(os.environ["LOCAL_RANK"]) if "LOCAL_RANK" in os.environ else None
