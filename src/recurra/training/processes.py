"""The processes that torchrun started, and how they come to agree. One process alone is the trivial case."""

import atexit
import signal
import socket
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist

from recurra.errors import InputError
from recurra.launch import is_one_of_several

T = TypeVar("T")

_POLL_SECONDS = 0.1  # asking takes about a millisecond, a good part of a small step
_ALL_KNOW = "known_to_all_processes"  # marks an exception that every process is raising


class Processes:
    """One process. Under torchrun, all processes must call the same methods in the same order."""

    rank, count = 0, 1
    interrupted = False

    def share(self, rows: np.ndarray) -> np.ndarray:
        """This process's rows of a batch. All get equally many: a batch that does not divide repeats its first rows."""
        if self.count == 1:
            return rows
        return rows.take(np.arange(self.rank, -(-len(rows) // self.count) * self.count, self.count), 0, mode="wrap")

    def gather(self, value: T) -> list[T]:
        """Each process's value, in order of rank."""
        return [value]

    def first(self, value: T) -> T:
        """The value of the first process, which settles whatever depends on a clock or a machine."""
        return self.gather(value if self.rank == 0 else None)[0]  # type: ignore[return-value]

    def poll(self, *signals: float) -> Sequence[float]:
        """After each step: the largest of each signal in any process, or zeros if it is too soon to ask again."""
        return signals

    def all_know(self, error: BaseException) -> bool:
        """Whether every process is ending for this error."""
        return hasattr(error, _ALL_KNOW)

    def write_once(self, key: str, write: Callable[[], None]) -> None:
        """Of the processes on a machine that call this with one key, the first writes and the others wait for it."""
        write()

    @contextmanager
    def together(self) -> Iterator[None]:
        """Surrounds work in which an error of any process, such as bad input, must end it for all."""
        yield

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Surrounds training steps. Among several processes, Ctrl-C only sets `interrupted`."""
        yield


ALONE = Processes()


class Group(Processes):
    """Agreement goes over gloo, on the CPU, so that it never waits for a GPU."""

    def __init__(self) -> None:
        if not dist.is_initialized():
            dist.init_process_group("gloo")
            atexit.register(self._leave)
        self.rank, self.count = dist.get_rank(), dist.get_world_size()
        self._groups: dict[str, Any] = {"cpu": dist.new_group(backend="gloo")}
        self._out_of_step = False
        self._writes = Counter[str]()
        self._steps_unpolled, self._steps_a_poll, self._polled = 0, 1, perf_counter()

    def for_gradients(self, device: torch.device) -> Any:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if device.type not in self._groups:
            self._groups[device.type] = dist.new_group(backend="nccl")
        return self._groups[device.type]

    def gather(self, value: T) -> list[T]:
        values, failures = zip(*self._exchange((value, None)), strict=True)
        for rank, failure in enumerate(failures):
            if failure:
                is_bad_input, message = failure
                error = (InputError if is_bad_input else ChildProcessError)(f"In process {rank}: {message}")
                setattr(error, _ALL_KNOW, True)
                raise error
        return list(values)

    def poll(self, *signals: float) -> Sequence[float]:
        self._steps_unpolled += 1
        if self._steps_unpolled < self._steps_a_poll:
            return [0.0] * len(signals)
        own = torch.tensor([*signals, perf_counter() - self._polled], dtype=torch.float64)
        dist.all_reduce(own, dist.ReduceOp.MAX, self._groups["cpu"])
        *largest, seconds = own.tolist()
        self._steps_a_poll = int(self._steps_unpolled * min(_POLL_SECONDS / seconds, 2.0))
        self._steps_unpolled, self._polled = 0, perf_counter()
        return largest

    def write_once(self, key: str, write: Callable[[], None]) -> None:
        # Through the store, not a collective: a script may well save in one process only.
        self._writes[key] += 1
        key, store = f"{socket.gethostname()} {self._writes[key]} {key}", self._groups["cpu"].get_group_store()
        if store.add(f"claim {key}", 1) > 1 and store.get(f"done {key}") == b"whole":
            return
        outcome = "failed"
        try:
            write()
            outcome = "whole"
        finally:
            store.set(f"done {key}", outcome)

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
            self.gather(None)
        except Exception as error:
            if isinstance(error, RuntimeError) and (isinstance(error, dist.DistError) or "gloo" in str(error)):
                self._out_of_step = True
                raise ConnectionError("Another training process has failed or cannot be reached.") from error
            if not self._out_of_step and not self.all_know(error):
                # This meets the others' next `gather`, or their own report of the same error.
                self._exchange((None, (isinstance(error, InputError), str(error) or repr(error))))
                setattr(error, _ALL_KNOW, True)
            raise
        except BaseException:
            self._out_of_step = True
            raise

    @contextmanager
    def stepping(self) -> Iterator[None]:
        self.gather(None)
        self._steps_unpolled, self._steps_a_poll, self._polled = 0, 1, perf_counter()
        self.interrupted, handles_signals = False, threading.current_thread() is threading.main_thread()
        if handles_signals:
            usual = signal.signal(signal.SIGINT, lambda *_: setattr(self, "interrupted", True))
        try:
            yield
        except BaseException as error:
            # The others are waiting for gradients, not for news. They fail when this process closes its connections.
            self._out_of_step = not self.all_know(error)
            raise
        finally:
            if handles_signals:
                signal.signal(signal.SIGINT, usual)

    def _exchange(self, message: Any) -> list[Any]:
        messages = [None] * self.count
        dist.all_gather_object(messages, message, self._groups["cpu"])
        return messages

    def _leave(self) -> None:
        if dist.is_initialized() and not self._out_of_step:
            self._groups.clear()
            dist.destroy_process_group()


def join() -> Processes:
    """The processes of this torchrun job, or of the process group that the caller has set up; otherwise ALONE."""
    if not dist.is_available():
        return ALONE
    if dist.is_initialized():
        return _group() if dist.get_world_size() > 1 else ALONE
    return _group() if is_one_of_several() else ALONE


@cache
def _group() -> Group:
    return Group()
