"""The settings that a search tries: every combination of some values, or random ones."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dcf.errors import InputError
from dcf.experiments.journal import plain
from dcf.models import Model
from dcf.settings import SETTINGS, checked, option

MOST_CANDIDATES = 100_000
DRAWS_PER_SAMPLE = 50  # a small grid has fewer distinct candidates than were asked for
SWITCHES = {"true": True, "yes": True, "false": False, "no": False}

Draw = Callable[[np.random.Generator], Any]


def candidates(
    model: Model, grid: Mapping[str, Any], samples: int | None, seed: int
) -> list[dict[str, Any]]:
    """Distinct, valid settings for `model`. With `samples`, at most so many, drawn at random."""
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("name a setting to search, as in --grid rank=8,16 or {'rank': [8, 16]}")
    replace(model).set_params(**dict.fromkeys(grid))  # refuses a name that the model lacks
    axes = {name: _axis(name, values) for name, values in grid.items()}
    lists = [axis for axis in axes.values() if isinstance(axis, list)]
    if samples is None and len(lists) < len(axes):
        raise InputError("a range or a distribution needs --samples, the number of random draws")
    count = math.prod(map(len, lists)) if samples is None else samples
    if not 1 <= count <= MOST_CANDIDATES:
        raise InputError(f"a search tries 1 to {MOST_CANDIDATES:,} candidates, not {count:,}")
    rows: Iterable[Any] = itertools.product(*lists)
    if samples is not None:
        random = np.random.default_rng(seed)
        rows = (
            [
                a[random.integers(len(a))] if isinstance(a, list) else a(random)
                for a in axes.values()
            ]
            for _ in range(DRAWS_PER_SAMPLE * samples)
        )
    distinct = {}
    for row in rows:
        settings = {name: checked(name, value) for name, value in zip(axes, row, strict=True)}
        distinct[repr(plain(settings))] = settings
        if len(distinct) == count:
            break
    return list(distinct.values())


def _axis(name: str, values: Any) -> list[Any] | Draw:
    if hasattr(values, "rvs"):
        return lambda random: values.rvs(random_state=random)
    if isinstance(values, str) and ".." in values:
        return _log_uniform(name, values)
    if isinstance(values, str):
        return [_parsed(name, text.strip()) for text in values.split(",")]
    listed = list(values) if isinstance(values, Iterable) else [values]
    if not listed:
        raise InputError(f"the grid has no value for {option(name)}")
    return listed


def _parsed(name: str, text: str) -> Any:
    if name not in SETTINGS:
        raise InputError(f"give the values of {name} as a list")
    setting = SETTINGS[name]
    if setting.type is bool:
        return SWITCHES.get(text.lower(), text)
    try:
        return list(map(setting.type, text.split("/"))) if setting.repeats else setting.type(text)
    except ValueError:
        return checked(name, text) if not setting.repeats else checked(name, [text])


def _log_uniform(name: str, text: str) -> Draw:
    try:
        low, high = map(float, text.split(".."))
    except ValueError:
        low = high = 0
    if not 0 < low < high < math.inf:
        raise InputError(f"a range is LOW..HIGH with 0 < LOW < HIGH, and {name} has {text!r}")
    is_whole = name in SETTINGS and SETTINGS[name].type is int

    def draw(random: np.random.Generator) -> float:
        value = math.exp(random.uniform(math.log(low), math.log(high)))
        return round(value) if is_whole else min(max(float(f"{value:.3g}"), low), high)

    return draw
