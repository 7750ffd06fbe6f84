"""A progress bar that appears only when a job turns out to be long."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal

from bnpecon.core.threads import Item, parallel_map

_PATIENCE_SECONDS = 2.0
_screen = threading.Lock()
"""Held by the one bar that may show, since jobs nest and run side by side."""


@contextmanager
def progress(
    label: str, total: float, show: bool | Literal["auto"] = "auto"
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar with the time left; call it from one thread."""
    start, done, bar = time.monotonic(), 0.0, None

    def advance(steps: float) -> None:
        nonlocal done, bar
        done += steps
        due = show is True or (show == "auto" and time.monotonic() - start > _PATIENCE_SECONDS)
        if bar is None and due and _screen.acquire(blocking=False):
            stack.callback(_screen.release)
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(escape(label), total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield advance


def run_in_batches(
    label: str, function: Callable[[Item], object], items: Sequence[Item], batch: int
) -> None:
    """Call ``function`` on each item, on the pool; the bar moves on after each batch."""
    with progress(label, len(items)) as advance:
        for start in range(0, len(items), batch):
            advance(len(parallel_map(function, items[start : start + batch])))
