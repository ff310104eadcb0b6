"""The training loop that every model shares: sweeps, stopping, checkpoints and progress."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from dcf.engine import Total, current
from dcf.errors import InputError
from dcf.progress import stage
from dcf.solvers.checkpoints import Checkpoints
from dcf.solvers.state import State, shorn

# One sweep: the state and the sweep's number give the next state and the loss before the sweep.
Sweep = Callable[[State, int], tuple[State, Total]]

SWEEPS_AHEAD = 2  # submitted before the oldest loss is awaited, so that workers never idle
HISTORY_SWEEPS = 50  # the most that a lost worker makes a cluster repeat


def train(
    sweep: Sweep,
    state: State,
    notes: dict[str, Any],
    *,
    max_iter: int,
    tol: float,
    validate: Callable[[State], float] | None = None,
    checkpoints: Checkpoints | None = None,
) -> State:
    """Sweep until `max_iter` or `tol`, adding a row for each sweep to `notes["history"]`.

    `notes` go into checkpoints, and a history that is already there counts as done. `state` is
    changed in place, so that no caller keeps the first factors alive.
    """
    history: list[dict[str, float]] = notes.setdefault("history", [])
    began = time.monotonic() - (history[-1]["seconds"] if history else 0)
    # Where a decision depends on each loss, running ahead would make it depend on timing.
    ahead = SWEEPS_AHEAD if current().executor.remote and not tol and not validate else 0
    pending: deque[Callable[[], float]] = deque()

    with stage("train", max_iter, len(history)) as advance:

        def settle(leaving: int) -> None:
            while len(pending) > leaving:
                row = {"loss": float(pending.popleft()())}
                if not math.isfinite(row["loss"]):
                    raise InputError(
                        f"training diverged in sweep {len(history) + 1}; raise --l2, "
                        "lower the graph weights or rescale the ratings"
                    )
                if validate:
                    row["validation"] = validate(state)
                history.append({**row, "seconds": time.monotonic() - began})
                advance(loss=row["loss"], validation=row.get("validation", notes.get("validation")))

        for number in range(len(history), max_iter):
            if tol and _converged(history, tol):
                break
            following, loss = sweep(state, number)
            pending.append(loss.start())
            following = dict(following)
            state.clear()
            state.update(following)
            del following, loss  # they refer to blocks that are about to be replaced
            settle(ahead)
            if (number + 1) % HISTORY_SWEEPS == 0:
                state.update(shorn(state))
            if checkpoints and checkpoints.due():
                settle(0)
                state.update(shorn(state))
                checkpoints.save(state, notes)
        settle(0)
    return state


def _converged(history: list[dict[str, float]], tol: float) -> bool:
    """Early sweeps can sit on a plateau while small random factors grow, so they do not count."""
    if len(history) < 5:
        return False
    before, after = history[-2]["loss"], history[-1]["loss"]
    return before - after <= tol * abs(before)
