"""The checkpoint of one fit.

A resumed fit runs again from its first line. Reading data and building networks give what they gave before; each run
of the loop, and each choice that depended on the clock or the machine, is taken from here.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

from recurra import __version__
from recurra.errors import InputError
from recurra.files import PathLike, check_writable, remove_drafts
from recurra.training.checkpoint_file import pack, read_state, unpack, write_state
from recurra.training.processes import ALONE, Processes

T = TypeVar("T")

_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 300.0
_WAIT_PER_WRITE = 50  # so writing takes at most 2% of the time
_SHARE_AT_RISK = 0.05  # of the time spent; a long run need not wear the disk every second
_WORTH_KEEPING_SECONDS = 60.0


class Checkpoint:
    """With no `path` it keeps nothing. Only the first process reads and writes the file."""

    def __init__(self, path: PathLike | None = None, resume: bool = False, processes: Processes = ALONE) -> None:
        if resume and path is None:
            raise InputError("resume needs checkpoint, the path of the file to go on from.")
        self.resume, self.processes = resume, processes
        self.path = check_writable(path) if path is not None and processes.rank == 0 else None
        self.wanted = path is not None
        self.is_current = False  # whether the file holds all the training so far
        self._identity: dict[str, Any] | None = None
        self._choices: dict[str, Any] = {}
        self._finished: list[dict[str, Any]] = []
        self._saved: list[dict[str, Any]] = []  # runs that this fit has yet to reach
        self._saved_seconds = 0.0
        self._started, self._due = perf_counter(), 0.0
        self._warned = False

    def seconds(self) -> float:
        """The time that the fit has taken, with that before a resumption."""
        return perf_counter() - self._started

    def open(self, data: str, options: dict[str, Any]) -> None:
        """Take up the saved checkpoint, if there is one to resume. `data` is a digest of all that the fit reads."""
        self._identity = {"version": __version__, "processes": self.processes.count, "options": options, "data": data}
        everyone = self.processes.gather((self._identity, self.wanted, self.resume))
        for rank, (identity, *keeping) in enumerate(everyone):
            difference = _difference(identity, everyone[0][0])
            if difference or keeping != list(everyone[0][1:]):
                raise InputError(
                    f"All processes must train the same model, but process {rank} began with"
                    f" {difference or 'other options for checkpoints'}. For a model each, set distributed=False."
                )
        saved = self._read() if self.path else None
        if self.processes.count > 1:
            saved = unpack(self.processes.first(pack(saved)))
        if saved:
            self._choices, self._saved, self._saved_seconds = saved["choices"], saved["runs"], saved["seconds"]

    def settle(self, name: str, choose: Callable[[], T]) -> T:
        """A plain value that depends on the clock or the machine: the same in all processes, and after resuming."""
        if name not in self._choices:
            self._choices[name] = self.processes.first(choose())
        return self._choices[name]

    def next_run(self) -> dict[str, Any] | None:
        """What was saved of the run that begins now."""
        self.is_current = False
        if not self._saved:
            return None
        if len(self._saved) == 1:
            self._started = perf_counter() - self._saved_seconds
            self._due = perf_counter() + _SHORTEST_WAIT
        return self._saved.pop(0)

    def is_due(self) -> bool:
        return self.path is not None and perf_counter() >= self._due

    def write(self, run: Callable[[], dict[str, Any]]) -> None:
        """Save the run in progress."""
        began = perf_counter()
        self._write([*self._finished, run()])
        wait = max(_SHORTEST_WAIT, min(_SHARE_AT_RISK * self.seconds(), _LONGEST_WAIT))
        self._due = perf_counter() + max(wait, _WAIT_PER_WRITE * (perf_counter() - began))

    def finish(self, run: dict[str, Any], *, is_new: bool) -> None:
        self._finished.append(run)
        self.is_current = not is_new or self._write(self._finished)

    def stop(self) -> None:
        """Write no more: a resumed fit should not take a run that Ctrl-C cut short for a whole one."""
        self.wanted, self.path = False, None

    def _write(self, runs: list[dict[str, Any]]) -> bool:
        if self.path is None:
            return False
        state = {"identity": self._identity, "choices": self._choices, "runs": runs, "seconds": self.seconds()}
        try:
            write_state(self.path, state)
        except (OSError, InputError) as error:
            if not self._warned:
                reason = getattr(error, "strerror", None) or error
                _say(f"Could not write the checkpoint {self.path} ({reason}). Training goes on, and will try again.")
            self._warned = True
            return False
        return True

    def _read(self) -> dict[str, Any] | None:
        assert self.path and self._identity
        remove_drafts(self.path)
        if not self.path.is_file():
            if self.resume:
                _say(f"resumed at step 0: there is no checkpoint {self.path}")
            return None
        if not self.resume:
            _set_aside(self.path)
            return None
        try:
            saved = read_state(self.path)
        except InputError as error:
            raise InputError(f"{error} Leave out --resume to start afresh.") from error
        if difference := _difference(saved["identity"], self._identity):
            raise InputError(
                f"The checkpoint {self.path} is of a run with {difference}."
                " Repeat that run's command, or leave out --resume to start afresh."
            )
        _say(f"resumed at step {_steps(saved)}")
        return saved


def _difference(theirs: dict[str, Any], ours: dict[str, Any]) -> str | None:
    if theirs["version"] != ours["version"]:
        return f"Recurra {theirs['version']}, not {ours['version']}"
    if theirs["processes"] != ours["processes"]:
        return f"another number of processes ({theirs['processes']}, not {ours['processes']})"
    for name, value in ours["options"].items():
        if theirs["options"].get(name) != value:
            return f"other options ({name} {theirs['options'].get(name)!r:.60}, not {value!r:.60})"
    return None if theirs["data"] == ours["data"] else "other data, or another model to start from"


def _set_aside(path: Path) -> None:
    """Make way for a fresh run. Only the checkpoint of a short one is given up."""
    try:
        saved = read_state(path)
        what, is_short = f"an earlier run at step {_steps(saved)}", saved["seconds"] < _WORTH_KEEPING_SECONDS
    except InputError:
        what, is_short = "no sound checkpoint", False
    message = f"Starting afresh, as --resume was not given. {path} holds {what}"
    if is_short:
        _say(f"{message}, and will be replaced.")
    else:
        _say(f"{message}, and is now {path.replace(path.with_name(f'{path.name}.old'))}.")


def _steps(saved: dict[str, Any]) -> int:
    return sum(run["step"] for run in saved["runs"])


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
