"""One page about a model, a tuning run, a reproduction or a benchmark."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

from dcf import store
from dcf.data.ratings import Columns
from dcf.errors import InputError, StoreError
from dcf.experiments.activity import errors_by_activity
from dcf.experiments.journal import RESULTS
from dcf.experiments.page import GENERATOR, page
from dcf.experiments.plots import Panel
from dcf.experiments.sections import Section
from dcf.experiments.tuning import RANKING_METRICS, RATING_METRICS, Tuning
from dcf.models import Model, load
from dcf.store.locations import read_json, write_text

SHOWN_USERS, SHOWN_ITEMS, SHOWN_TRIALS, TOP = 3, 5, 100, 10
LOG_SPAN = 20  # values that differ by a larger factor get a logarithmic axis

Page = tuple[str, list[Section]]


def report(
    source: Any,
    output: store.Location | None = None,
    *,
    test: Any = None,
    items: Any = None,
    columns: Columns = None,
    missing: str | float | None = None,
    overwrite: bool = False,
) -> str:
    """A self-contained HTML page, which is also written to `output` if that is given.

    Args:
        source: a model, or the result of `tune`, `reproduce` or a benchmark; or where one is saved.
        test: ratings to score a model on, beside the baselines and by users' activity.
        items: a table of ids and titles, for a model's example recommendations.
    """
    url = None if output is None else _target(output, overwrite)
    subject = _opened(source)
    if isinstance(subject, Model):
        title, sections = _model(subject, test, items, {"columns": columns, "missing": missing})
    elif test is not None or items is not None:
        raise InputError("--test and --items apply to the report of a model")
    else:
        try:
            title, sections = RENDERERS[subject["kind"]](subject)
        except (KeyError, TypeError, IndexError) as error:
            raise InputError(
                "report needs a model, or the unchanged results of tune, reproduce or bench"
            ) from error
    html = page(title, sections)
    if url is not None:
        write_text(url, html)
    return html


def _target(output: store.Location, overwrite: bool) -> str:
    url = store.locate(output)
    files, path = store.filesystem(url)
    if not url.endswith(".html") or files.isdir(path):
        raise InputError(f"{url}: the output must be a file that ends in .html")
    if files.exists(path) and not overwrite:
        raise StoreError(f"{url} exists; pass --overwrite to replace it")
    if files.exists(path) and GENERATOR.encode() not in files.cat_file(path, 0, 1000):
        raise StoreError(f"{url} exists and dcf did not write it; choose another output")
    return url


def _opened(source: Any) -> Any:
    if isinstance(source, Tuning):
        return source.results
    if isinstance(source, Model | Mapping):
        return source
    if store.is_store(source):
        return load(source)
    url = store.locate(source)
    for name in (url, f"{url}/{RESULTS}", f"{url}/scaling.json"):
        files, path = store.filesystem(name)
        if files.isfile(path):
            try:
                return read_json(name)
            except ValueError:
                raise InputError(f"{name} is not JSON that dcf wrote") from None
    raise StoreError(f"{url} has no model and no results; a broken run needs --resume first")


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list | tuple):
        return ", ".join(filter(None, map(_text, value)))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Real):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)


def _facts(title: str, facts: Mapping[str, Any]) -> Section:
    rows = [[name.replace("_", " "), _text(value)] for name, value in facts.items()]
    return Section(title, rows=[["", ""], *(row for row in rows if row[1])])


def _data(info: Mapping[str, Any], graphs: Mapping[str, Any]) -> Section:
    counts = {name: info[name] for name in ("ratings", "users", "items")}
    shown = {
        name: [{k: v for k, v in graph.items() if k != "digest"} for graph in side or ()]
        for name, side in graphs.items()
    }
    density = f"{100 * info['ratings'] / (info['users'] * info['items']):.3g}%"
    scale = " to ".join(map(_text, info["scale"]))
    return _facts("Data", {**counts, "density": density, "scale": scale, **shown})


def _model(model: Any, test: Any, items: Any, how: dict[str, Any]) -> Page:
    info, given = model.info(), model.get_params()
    settings = [
        [name, _text(value), _origin(name, given, info.get("chosen") or {})]
        for name, value in model.settings.items()
        if _text(value)
    ]
    sections = [
        Section("Settings", rows=[["Setting", "Value", ""], *settings]),
        _data(info, {name: info.get(name) for name in ("user_graphs", "item_graphs")}),
        *_curves(model.history),
    ]
    if test is None:
        sections.append(Section("Accuracy", "Pass --test to score the model beside its baselines."))
    else:
        sections += _accuracy(model, test, how)
    if hasattr(model, "recommend"):
        sections.append(_examples(model, items))
    return f"Model: {info['model']}", sections


def _origin(name: str, given: Mapping[str, Any], chosen: Mapping[str, Any]) -> str:
    return "chosen from the data" if name in chosen and given.get(name) is None else ""


def _curves(history: list[dict[str, float]]) -> Iterator[Section]:
    if len(history) < 2:
        return
    sweeps, panels = list(range(1, len(history) + 1)), []
    for key, label in (("loss", "objective before the sweep"), ("validation", "validation score")):
        if key in history[-1]:
            values = [row.get(key, float("nan")) for row in history]
            panels.append(Panel("sweep", label, {"": (sweeps, values)}, log_y=_is_wide(values)))
    note = f"{len(history):,} sweeps in {history[-1]['seconds']:.3g} seconds."
    yield Section("Learning curves", note, panels=panels)


def _is_wide(values: list[Any]) -> bool:
    return all(isinstance(v, Real) for v in values) and 0 < LOG_SPAN * min(values) < max(values)


def _accuracy(model: Any, test: Any, how: dict[str, Any]) -> Iterator[Section]:
    def beside(scores: Any, names: tuple[str, ...], key: str, baseline: str) -> list[list[str]]:
        lines = {model.name: scores, baseline: scores[key]}
        return [["", *names], *([n, *(f"{s[k]:.4f}" for k in names)] for n, s in lines.items())]

    if hasattr(model, "predict"):
        scores = model.evaluate(test, **how)
        note = f"{scores['count']:,} test ratings; {scores['unknown']:,} have an unknown id."
        yield Section("Error", note, beside(scores, RATING_METRICS, "baseline", "bias baseline"))
        yield _activity(model.name, errors_by_activity(model, test, **how))
    scores = model.evaluate(test, top=TOP, **how)
    rows = beside(scores, RANKING_METRICS[:6], "popularity", "popularity baseline")
    yield Section(f"Top {TOP}", f"Over {scores['users']:,} test users and all unseen items.", rows)


def _activity(name: str, groups: dict[str, dict[str, float]]) -> Section:
    curves = {name: "mae", "bias baseline": "baseline_mae"}
    errors = {label: [group[key] for group in groups.values()] for label, key in curves.items()}
    rows = [
        ["User's training ratings", *groups],
        ["Test ratings", *(f"{group['count']:,}" for group in groups.values())],
        *([f"MAE, {label}", *(f"{e:.4f}" for e in values)] for label, values in errors.items()),
    ]
    lines = {label: (list(groups), values) for label, values in errors.items()}
    panel = Panel("user's training ratings", "MAE", lines)
    return Section("Error by activity", rows=rows, panels=[panel])


def _examples(model: Any, items: Any) -> Section:
    axis = model.fitted_.ratings.rows
    firsts = axis.blocks.map(_first_ids, axis.id_type).sum()[:SHOWN_USERS]
    frame = model.recommend(firsts, top=SHOWN_ITEMS, items=items).fillna({"title": ""})
    frame["score"] = frame["score"].map(_text)
    rows = [list(frame.columns), *frame.astype(str).to_numpy().tolist()]
    return Section("Example recommendations", rows=rows)


def _first_ids(ids: Any, id_type: str) -> list[Any]:
    return list(ids.labels(id_type)[:SHOWN_USERS].to_pylist())


def _tuning(results: Mapping[str, Any]) -> Page:
    trials, metric, best = results["trials"], results["metric"], results["best"]
    rows = [[*best["settings"], metric, "spread", "seconds"]]
    for trial in trials[:SHOWN_TRIALS]:
        score = trial["error"] or f"{trial['score']:.4f}"
        spread = trial["spread"] and f"{trial['spread']:.4f}"
        cells = *trial["settings"].values(), score, spread, f"{trial['seconds']:.2f}"
        rows.append(list(map(_text, cells)))
    scored, panels = [trial for trial in trials if not trial["error"]], []
    for name in best["settings"]:
        values = [trial["settings"][name] for trial in scored]
        values = [v[0] if isinstance(v, list) and len(v) == 1 else v for v in values]
        if not all(type(value) in (int, float) for value in values):
            values = list(map(_text, values))
        points = {"": (values, [trial["score"] for trial in scored])}
        panels.append(Panel(name, metric, points, log_x=_is_wide(values), joined=False))
    split = {name: value for name, value in results["split"].items() if value is not False}
    search = {"best": best["settings"], metric: f"{best['score']:.4f}", "top": results.get("top")}
    return f"Tuning: {results['model']}", [
        _facts("Search", {**search, "fixed settings": results["settings"], "split": split}),
        _data(
            results["data"],
            dict(zip(("user_graphs", "item_graphs"), results["graphs"], strict=True)),
        ),
        Section("Score against each setting", "A point for each candidate.", panels=panels),
        Section("Candidates", f"The best {len(rows) - 1:,} of {len(trials):,}.", rows),
    ]


def _reproduction(results: Mapping[str, Any]) -> Page:
    return results["title"], list(map(Section.from_json, results["sections"]))


def _benchmark(results: Mapping[str, Any]) -> Page:
    from dcf.experiments import scaling

    names = list(results["rows"][0])
    rows = [[_text(row[name]) for name in names] for row in results["rows"]]
    return f"Benchmark: {results['benchmark']}", [
        _facts("Settings", {name: results[name] for name in ("model", "data", "dcf")}),
        Section("Throughput", panels=scaling.panels(dict(results))),
        Section("Measurements", rows=[[name.replace("_", " ") for name in names], *rows]),
    ]


RENDERERS: dict[str, Callable[[Mapping[str, Any]], Page]] = {
    "tuning": _tuning,
    "reproduction": _reproduction,
    "benchmark": _benchmark,
}
