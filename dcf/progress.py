"""Progress bars on standard error, for work that takes more than a moment."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Listener = Callable[[dict[str, Any]], None]
DELAY_SECONDS = 1.0
LOG_SECONDS = 10.0  # between updates when standard error is a file

_listener: ContextVar[Listener | None] = ContextVar("dcf_progress", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send each step to `listener`, which may raise to stop the work, and draw no bar."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def quiet() -> Any:
    """A context in which dcf draws no progress bars."""
    return listening(lambda step: None)


@contextmanager
def stage(name: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield a function to call after each of at most `total` steps, with figures to show."""
    listener, bar = _listener.get(), None
    if listener is None:
        from tqdm import tqdm

        interval = 0.1 if sys.stderr.isatty() else LOG_SECONDS
        bar = tqdm(
            desc=name, total=total, initial=done, delay=DELAY_SECONDS, mininterval=interval,
            miniters=1, unit="step",
        )  # fmt: skip

    def advance(**figures: float | None) -> None:
        nonlocal done
        done += 1
        shown = {key: value for key, value in figures.items() if value is not None}
        if listener is not None:
            listener({"stage": name, "done": done, "total": total, **shown})
        if bar is not None:
            bar.postfix = ", ".join(f"{key} {value:.6g}" for key, value in shown.items())
            bar.update()

    try:
        yield advance
        if bar is not None:
            bar.total = done  # work that converges early is complete, not cut short
    finally:
        if bar is not None:
            bar.close()
