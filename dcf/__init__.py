"""Distributed, out-of-core collaborative filtering on Dask and zarr."""

import importlib
from typing import TYPE_CHECKING, Any

from dcf.errors import DcfError, InputError, ResourceError, StoreError

if TYPE_CHECKING:
    from dcf import graphs
    from dcf.cli.job import Job
    from dcf.cli.submitting import submit
    from dcf.data import Ratings
    from dcf.describing import info
    from dcf.engine import runtime
    from dcf.models import GSLIM, GWNMF, GWNMTF, IALS, MF, SLIM, Bayes, Bias, Model, Popular, load
    from dcf.progress import quiet

__version__ = "0.1.0"

__all__ = [
    "GSLIM",
    "GWNMF",
    "GWNMTF",
    "IALS",
    "MF",
    "SLIM",
    "Bayes",
    "Bias",
    "DcfError",
    "InputError",
    "Job",
    "Model",
    "Popular",
    "Ratings",
    "ResourceError",
    "StoreError",
    "graphs",
    "info",
    "load",
    "quiet",
    "report",
    "reproduce",
    "runtime",
    "submit",
    "tune",
]

# Where the names that are not models live. They load on first use, so `dcf --help` is immediate.
_HOMES = {
    "Job": "cli.job",
    "submit": "cli.submitting",
    "Ratings": "data",
    "info": "describing",
    "quiet": "progress",
    "runtime": "engine",
    "report": "experiments.reporting",
    "reproduce": "experiments.reproducing",
    "tune": "experiments.tuning",
}


def __getattr__(name: str) -> Any:
    if name == "graphs":
        return importlib.import_module("dcf.graphs")
    if name in __all__:
        return getattr(importlib.import_module(f"dcf.{_HOMES.get(name, 'models')}"), name)
    raise AttributeError(f"module 'dcf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
