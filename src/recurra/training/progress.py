"""A progress bar on a terminal or in a notebook, and nothing in a pipe."""

import sys
from time import perf_counter
from types import TracebackType

from torch import Tensor

_REDRAW_SECONDS = 0.2


class ProgressBar:
    def __init__(self, wanted: bool) -> None:
        self.bar = None
        self.validation = ""
        self.last_drawn = 0.0
        if wanted and ((sys.stderr and sys.stderr.isatty()) or "ipywidgets" in sys.modules):
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            # Drawn from the loop: a refresh thread would compete with it for the interpreter.
            self.bar = Progress(
                "Training",
                BarColumn(bar_width=20),
                TaskProgressColumn(),
                TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self.task = self.bar.add_task("", total=1.0)

    def __enter__(self) -> "ProgressBar":
        if self.bar:
            self.bar.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if self.bar:
            self.bar.stop()

    def show_validation(self, metric: str, value: float | None) -> None:
        if value is not None:
            self.validation = f"  held-out {metric} {value:.4g}"

    def show_step(self, progress: float, seconds: float, loss: Tensor) -> None:
        if not self.bar or perf_counter() - self.last_drawn < _REDRAW_SECONDS:
            return
        self.last_drawn = perf_counter()
        minutes, seconds_left = divmod(round(seconds * (1 - progress) / progress), 60)
        description = f"{minutes}:{seconds_left:02} left  loss {loss.item():.4g}{self.validation}"
        self.bar.update(self.task, completed=progress, description=description, refresh=True)
