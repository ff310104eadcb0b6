"""What each model setting means and may be. Options, checks and help all come from here."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

from dcf.errors import InputError

MOST_RANK = 512
MOST_PROTOTYPES = 4096


class Setting(NamedTuple):
    type: type
    help: str
    low: float = 0
    high: float = math.inf
    choices: tuple[str, ...] = ()
    repeats: bool = False  # one value for each graph


SETTINGS = {
    "rank": Setting(int, "Number of factors.", 1, MOST_RANK),
    "item_rank": Setting(int, "gwnmtf: number of item factors, if not --rank.", 1, MOST_RANK),
    "l2": Setting(float, "Penalty on each row of factors, or on slim's weights."),
    "l2_per_rating": Setting(
        float, "More penalty for each rating in a row; 0 if only --l2 is set."
    ),
    "l1": Setting(float, "slim: L1 penalty on the weights. gslim: on the prototypes' codes."),
    "alpha": Setting(float, "ials, gslim: a rating x has the confidence 1 + alpha |x|."),
    "binary": Setting(bool, "slim, ials, gslim: take every rating as 1."),
    "neighbours": Setting(int, "slim: weigh only this many nearest items for each; 0 for all."),
    "prototypes": Setting(int, "gslim: number of prototype users.", 1, MOST_PROTOTYPES),
    "nonzeros": Setting(int, "gslim: most prototypes that make up one user.", 1, MOST_RANK),
    "bias_l2": Setting(float, "Penalty on each bias."),
    "user_weight": Setting(float, "Weight of each --user-graph, in order.", repeats=True),
    "item_weight": Setting(float, "Weight of each --item-graph, in order.", repeats=True),
    "draws": Setting(int, "bayes: how many posterior draws predictions average.", 1),
    "solver": Setting(str, "Conjugate gradient or multiplicative updates.", choices=("cg", "mu")),
    "max_iter": Setting(int, "Most sweeps.", 1),
    "tol": Setting(float, "Stop when a sweep lowers the loss by less than this share; 0 never."),
    "seed": Setting(int, "Seed of the start and of the validation split.", 0, 2**32 - 1),
    "paper": Setting(bool, "The method as published, with nothing chosen from the data."),
}


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(name: str, value: Any) -> Any:
    """The value as plain JSON, or an error that names the setting. None means not given."""
    setting = SETTINGS.get(name)
    if setting is None or value is None:  # a subclass's own settings are its own business
        return value
    if setting.repeats:
        values = value if isinstance(value, Iterable) else [value]
        return [_single(name, setting, each) for each in values]
    return _single(name, setting, value)


def _single(name: str, setting: Setting, value: Any) -> Any:
    if setting.choices or setting.type is bool:
        allowed = setting.choices or (True, False)
        if value not in allowed:
            raise InputError(
                f"{option(name)} must be {' or '.join(map(str, allowed))}, not {value!r}"
            )
    elif not (
        isinstance(value, Integral if setting.type is int else Real)
        and setting.low <= float(value) <= min(setting.high, 1e18)
    ):
        kind = "a whole number" if setting.type is int else "a finite number"
        limit = "up" if setting.high == math.inf else f"to {setting.high}"
        raise InputError(f"{option(name)} must be {kind} from {setting.low} {limit}, not {value!r}")
    return setting.type(value)
