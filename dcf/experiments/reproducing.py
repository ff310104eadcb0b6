"""Running a paper's experiments, and writing their tables and figures beside the published ones."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

from dcf import store
from dcf.errors import InputError
from dcf.experiments import datasets, plots
from dcf.experiments.journal import RESULTS, Journal, plain
from dcf.experiments.page import page
from dcf.experiments.papers import Experiment, Scope, gslim, gwnmf
from dcf.experiments.sections import Section
from dcf.settings import checked

logger = logging.getLogger("dcf")

PAPERS = {
    "gwnmf": ("Gu, Zhou and Ding (2010)", gwnmf.EXPERIMENTS),
    "gslim": ("Larraín, Parra and Soto (2015)", gslim.EXPERIMENTS),
}


def reproduce(
    paper: str,
    data: store.Location | Sequence[store.Location],
    *,
    output: store.Location | None = None,
    quick: bool = False,
    only: str | Sequence[str] = (),
    repeats: int | None = None,
    shares: Sequence[int] = (),
    ranks: Sequence[int] = (),
    resume: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Run the experiments of "gwnmf" or "gslim", and return the tables, figures and fits as JSON.

    Args:
        data: the data sets' folders, archives or files, as their publishers ship them.
        quick: one repeat of a small part, at the paper's grids and numbers of sweeps.
        only: the experiments to run; by default all whose data is given.
        repeats: how many repeats, or for "gslim" how many of the five folds.
        shares, ranks: for "gwnmf", other percentages to train on and other ranks than the paper's.
        resume: keep the fits that `output` has. The other arguments may change.
    """
    if paper not in PAPERS:
        raise InputError(f"the paper must be {' or '.join(PAPERS)}, not {paper!r}")
    title, experiments = PAPERS[paper]
    scope = _scope(paper, quick, repeats, shares, ranks)
    found = datasets.find(data if isinstance(data, list | tuple) else [data])  # type: ignore[list-item]
    chosen = _chosen(experiments, [only] if isinstance(only, str) else only, quick, found)
    journal = Journal(output, "reproduction", {"paper": paper}, resume, overwrite)
    sections: list[Section] = []
    fits = {}
    for name, experiment in chosen.items():
        logger.info(f"{name}, on {datasets.DATASETS[experiment.dataset].title}")
        fits[name], made = experiment.run(found[experiment.dataset], scope, journal)
        sections += made
    sections.append(_cost(fits))
    results = {"kind": "reproduction", "title": title, "sections": list(map(asdict, sections))}
    results = plain({**results, "fits": fits})
    journal.write(RESULTS, json.dumps(results))
    if output is not None:
        _write_pages(journal, title, sections)
    return dict(results)


def _scope(
    paper: str, quick: bool, repeats: int | None, shares: Sequence[int], ranks: Sequence[int]
) -> Scope:
    if repeats is not None and repeats < 1:
        raise InputError(f"--repeats must be at least 1, not {repeats}")
    if paper != "gwnmf" and (shares or ranks):
        raise InputError("--share and --rank apply to gwnmf only")
    if not all(1 <= share <= 99 for share in shares):
        raise InputError("--share is a percentage from 1 to 99")
    return Scope(quick, repeats, sorted(set(shares)), sorted({checked("rank", r) for r in ranks}))


def _chosen(
    experiments: dict[str, Experiment], only: Sequence[str], quick: bool, found: dict[str, Any]
) -> dict[str, Experiment]:
    if unknown := set(only) - set(experiments):
        raise InputError(f"--only must be among {', '.join(experiments)}, not {min(unknown)!r}")
    names = only or [name for name, each in experiments.items() if each.is_quick or not quick]
    chosen = {name: experiments[name] for name in names if experiments[name].dataset in found}
    missing = dict.fromkeys(experiments[name].dataset for name in names if name not in chosen)
    advice = "; ".join(map(datasets.where_to_get, missing))
    if missing and (only or not chosen):
        raise InputError(f"the data is missing: {advice}")
    if missing:
        logger.warning(f"leaving out experiments whose data is missing: {advice}")
    return chosen


def _cost(fits: dict[str, list[dict[str, Any]]]) -> Section:
    rows = [["Experiment", "Fits", "Sweeps", "Seconds", "CPU seconds"]]
    for name, each in fits.items():
        sums = [sum(fit.get(k, 0) for fit in each) for k in ("sweeps", "seconds", "cpu_seconds")]
        is_known = all("cpu_seconds" in fit for fit in each)
        texts = [f"{total:,.0f}" for total in (len(each), *sums)]
        rows.append([name, *texts[:3], texts[3] if is_known else ""])
    return Section("Cost", "Sums over the fits, some of which ran at the same time.", rows)


def _write_pages(journal: Journal, title: str, sections: list[Section]) -> None:
    if find_spec("matplotlib") is None:
        logger.warning("no figures without matplotlib; install it and run again with --resume")
        sections = [section for section in sections if not section.panels]
    for section in sections:
        if section.panels:
            svg = plots.draw(section.panels, section.columns).decode()
            journal.write(f"{section.name}.svg", svg)
    parts = [f"# {title}", *(section.markdown() for section in sections)]
    journal.write("tables.md", "\n\n".join(parts) + "\n")
    journal.write("report.html", page(title, sections))
