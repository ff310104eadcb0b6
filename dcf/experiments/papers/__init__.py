"""The experiments of the two papers. docs/reproducing.md gives their protocols."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dcf.errors import InputError
from dcf.experiments.fits import Result
from dcf.experiments.journal import Journal
from dcf.experiments.sections import Section


class Scope(NamedTuple):
    """How much of an experiment to run. None means what the experiment does by itself."""

    quick: bool = False
    repeats: int | None = None
    shares: Sequence[int] | None = None  # percentages of the ratings to train on
    ranks: Sequence[int] | None = None


class Experiment(NamedTuple):
    dataset: str
    # From the data set's files to every fit's result, and the tables and figures made of them.
    run: Callable[[list[str], Scope, Journal], tuple[list[Result], list[Section]]]
    is_quick: bool = True  # whether the quick form includes it


def succeeded(results: list[Result]) -> list[Result]:
    """A table with a failed fit left out would misstate its grid."""
    for result in results:
        if "error" in result:
            raise InputError(f"{result['method']} failed: {result['error']}")
    return results


def having(results: list[Result], **label: Any) -> list[Result]:
    return [result for result in results if label.items() <= result.items()]
