"""Grid and random search over a model's settings, on a hold-out or by cross-validation."""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from statistics import fmean, stdev
from typing import Any

from dcf import store
from dcf.data import Ratings
from dcf.errors import InputError
from dcf.experiments import fits, grids
from dcf.experiments.journal import RESULTS, Journal, check_writable, plain
from dcf.models import Model
from dcf.models.base import GraphArgument
from dcf.models.fitting import graph_list
from dcf.models.measures import MEASURES
from dcf.settings import checked

RATING_METRICS = ("rmse", "mae")
RANKING_METRICS = (*MEASURES, "coverage")
# Splits are keyed on ids, so the seed that made a training set would hold nothing more out of it.
SPLIT_SALT = 2 << 32


@dataclass(repr=False)
class Tuning:
    """The outcome of `tune`."""

    best_model: Any  # untrained, with the best settings
    results: dict[str, Any]  # JSON, whose `trials` come best first

    @property
    def best_settings(self) -> dict[str, Any]:
        names = self.results["best"]["settings"]
        return {name: getattr(self.best_model, name) for name in names}

    @property
    def best_score(self) -> float:
        return float(self.results["best"]["score"])

    def to_frame(self) -> Any:
        """A row for each candidate, best first: its settings and its mean scores."""
        import pandas as pd

        return pd.DataFrame(
            {**t["settings"], **t["scores"], **{k: t[k] for k in ("spread", "seconds", "error")}}
            for t in self.results["trials"]
        )

    def __repr__(self) -> str:
        count, metric = len(self.results["trials"]), self.results["metric"]
        return f"<Tuning: {self.best_model!r} is best of {count}, {metric} {self.best_score:.4f}>"


def tune(
    model: Model,
    ratings: Any,
    grid: Mapping[str, Any],
    *,
    user_graph: GraphArgument = None,
    item_graph: GraphArgument = None,
    samples: int | None = None,
    metric: str | None = None,
    top: int = 10,
    folds: int | None = None,
    test_size: float | None = None,
    per_user: int | None = None,
    by_time: bool = False,
    seed: int = 0,
    output: store.Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Tuning:
    """Find the settings of `model` that score best on ratings held out of `ratings`.

    Args:
        grid: for each setting, a list of values, a range such as "0.1..100", which is drawn
            log-uniformly, or a SciPy distribution.
        samples: try this many random candidates, and not every combination.
        metric: a key of `model.evaluate`; by default "rmse", or "ndcg" if the model only ranks.
        top: the length of the lists that ranking metrics score.
        folds: cross-validate. Otherwise there is one hold-out, of `test_size` (0.2).
        per_user, by_time: as in `Ratings.split` and `Ratings.folds`.
        seed: of the split and of the random candidates.
        output: a folder or URL for the results, and for each fit as it ends.
        resume: keep the fits that `output` has, if the data and the settings are the same.
    """
    if not isinstance(model, Model):
        raise InputError(f"tune needs a model, such as dcf.MF(), and not {model!r}")
    model, metric = model.checked(), _metric(model, metric)
    tried = grids.candidates(model, grid, samples, checked("seed", seed))
    split = _split_options(folds, test_size, per_user, by_time)
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}")
    if output is not None:
        check_writable(output, "tuning", resume, overwrite)

    data, graphs = Ratings.read(ratings), (graph_list(user_graph), graph_list(item_graph))
    pairs = _pairs(data, seed + SPLIT_SALT, **split)
    first = [next(pairs)]  # a split that cannot be made is refused before anything is replaced
    how = {"top": top} if metric in RANKING_METRICS else {}
    setup = {
        "model": type(model).__name__,
        "settings": {k: v for k, v in model.get_params().items() if k not in grid},
        "graphs": [[graph.describe() for graph in side] for side in graphs],
        "split": {**split, "seed": seed},
    }
    identity = {**setup, "ratings": _digest(data, by_time), "grid": tried, "measure": how}
    journal = Journal(output, "tuning", identity, resume, overwrite)

    def each_fit() -> Iterator[fits.Fit]:
        for fold in range(folds or 1):
            train, test = first.pop() if first else next(pairs)
            for settings in tried:
                label, measure = {"fold": fold, "settings": settings}, partial(_scores, test, how)
                yield fits.Fit(label, replace(model, **settings), train, measure, *graphs)

    done = fits.run(each_fit(), len(tried) * (folds or 1), len(data), journal)
    trials = [_trial(done[number :: len(tried)], metric) for number in range(len(tried))]
    sign = 1 if metric in RATING_METRICS else -1
    order = sorted(
        range(len(trials)),
        key=lambda n: (True, 0) if trials[n]["error"] else (False, sign * trials[n]["score"]),
    )
    if error := trials[order[0]]["error"]:
        raise InputError(error)
    results = {"kind": "tuning", **setup, "data": data.info(), "metric": metric, **how}
    results = plain({**results, "best": trials[order[0]], "trials": [trials[n] for n in order]})
    journal.write(RESULTS, json.dumps(results, indent=1))
    return Tuning(replace(model, **tried[order[0]]), results)


def _metric(model: Model, metric: str | None) -> str:
    if not hasattr(model, "evaluate"):
        raise InputError(f"{type(model).__name__} has no evaluate method to tune by")
    allowed = (*(RATING_METRICS if hasattr(model, "predict") else ()), *RANKING_METRICS)
    if metric is not None and metric not in allowed:
        raise InputError(f"--metric must be one of {', '.join(allowed)}, not {metric!r}")
    return metric or allowed[0]


def _split_options(
    folds: int | None, test_size: float | None, per_user: int | None, by_time: bool
) -> dict[str, Any]:
    if per_user is not None and (per_user < 1 or test_size is not None):
        raise InputError("--per-user must be at least 1, and excludes --test-size")
    if folds is None:
        size = 0.2 if test_size is None else test_size
        return {"test_size": size, "per_user": per_user, "by_time": by_time}
    if by_time or test_size is not None:
        raise InputError("--folds excludes --by-time and --test-size")
    return {"folds": folds, "per_user": per_user}


def _pairs(
    data: Ratings, seed: int, folds: int | None = None, **how: Any
) -> Iterator[tuple[Ratings, Ratings]]:
    if folds is None:
        return iter([data.split(seed=seed, **how)])
    return data.folds(folds, seed=seed, **how)


def _digest(data: Ratings, by_time: bool) -> list[int]:
    """Times are no part of the ratings' own digest, and they decide a split by time."""
    times = data.matrix.times if by_time else None
    return [data.matrix.summary.digest, *(times.map(zlib.crc32).collect() if times else ())]


def _scores(test: Ratings, how: dict[str, Any], model: Any) -> dict[str, float]:
    scores = model.evaluate(test, **how)
    names = (*RATING_METRICS, *RANKING_METRICS)
    return {name: scores[name] for name in names if isinstance(scores.get(name), Real)}


def _trial(folds: list[fits.Result], metric: str) -> dict[str, Any]:
    """One candidate's folds, summed up."""
    error = next((fold["error"] for fold in folds if "error" in fold), None)
    scored = [] if error else [fold["scores"] for fold in folds]
    if any(metric not in scores for scores in scored):
        error, scored = f"this model's evaluate gives no {metric}", []
    values = [scores[metric] for scores in scored]
    return {
        "settings": folds[0]["settings"],
        "score": fmean(values) if values else None,
        "spread": stdev(values) if len(values) > 1 else None,
        "folds": values,
        "scores": {name: fmean(s[name] for s in scored) for name in (scored[0] if scored else ())},
        "seconds": sum(fold["seconds"] for fold in folds),
        "error": error,
    }
