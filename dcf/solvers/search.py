"""Choosing the settings that the user left open, for a few times the cost of one fit.

One model is trained on the ratings less a validation share. Then each open setting in turn is
moved up or down while that helps, each trial continuing from the factors so far for a few sweeps.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dcf.engine import Blocks
from dcf.progress import stage
from dcf.solvers.state import State, shorn

Values = dict[Any, float]

FIRST_SWEEPS = 6
TRIAL_SWEEPS = 2
MOST_MOVES = 6
# A move down must gain this many standard errors, or noise would steer small data sets. A move up,
# to the safer model, need only gain: where one outlier decides the error, nothing is significant.
SIGNIFICANCE = 1.0


class Trial(NamedTuple):
    values: Values
    state: State
    errors: Blocks  # the squared error of each validation rating


def choose(
    values: Values,
    steps: Values,
    state: State,
    sweep: Callable[[Values, State, int], State],
    errors: Callable[[State], Blocks],
    figure: Callable[[float], float] = math.sqrt,
    patience: int = 1,
) -> tuple[Values, float]:
    """The best values found, starting from `values`, and their validation figure.

    Args:
        steps: the factor by which a move changes each value.
        sweep: runs the sweep of the given number under some values.
        errors: gives a state's squared errors on the validation ratings, or other losses.
        figure: turns the mean of those into the figure to show.
        patience: multiplies the sweeps of every trial.
    """

    def attempt(values: Values, state: State, numbers: range) -> Trial:
        for number in numbers:
            state = sweep(values, state, number)
        state = shorn(state)
        return Trial(values, state, errors(state).keep())

    first = range(patience * FIRST_SWEEPS)
    later = range(first.stop, first.stop + patience * TRIAL_SWEEPS)
    with stage("choose settings", len(values) + 1) as advance:
        best = attempt(values, state, first)
        advance(validation=figure(_mean(best)))
        for name, step in steps.items():
            # Rivals start from the same factors, so that more training does not pass for a gain.
            start, best = best.state, attempt(best.values, best.state, later)
            for factor in (step, 1 / step):
                moves = 0
                while moves < MOST_MOVES:
                    rival = attempt({**best.values, name: best.values[name] * factor}, start, later)
                    if not _beats(rival, best, SIGNIFICANCE * (factor < 1)):
                        break
                    best, moves = rival, moves + 1
                del rival
                if moves:
                    break
            advance(validation=figure(_mean(best)))
    return best.values, figure(_mean(best))


def _moments(values: np.ndarray) -> tuple[int, float, float]:
    return len(values), values.sum(dtype=float), np.square(values, dtype=float).sum()


def _mean(trial: Trial) -> float:
    count, total, _ = trial.errors.map(_moments).sum()
    return float(total / count)


def _beats(rival: Trial, best: Trial, margin: float) -> bool:
    count, gain, squares = best.errors.map(np.subtract, rival.errors).map(_moments).sum()
    return bool(gain > margin * np.sqrt(max(squares - gain**2 / count, 0)))
