"""What a graph must supply, and the Laplacian that follows from it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from dcf import store
from dcf.data import Axis, Matrix
from dcf.data.ingest import Report, ingest
from dcf.data.matrix import building
from dcf.engine import Blocks, Stripe, Table, Whole
from dcf.errors import StoreError
from dcf.kernels.products import add_product
from dcf.kernels.vector import lanes_of
from dcf.tables import Kind

# `U ↦ W @ U` on blocks of float32 rows, for a symmetric W ≥ 0. It may return lazy blocks.
Operator = Callable[[Blocks], Blocks]


class Graph:
    """A graph over the users or the items of a training run. Subclasses define `operator`."""

    # The graph's own data, with a row for each id that it adds to the run.
    matrix: Matrix | None = None
    # Whether it is built from the ratings, and so must be built again without held-out ones.
    uses_ratings = False
    # "user" or "item", if it can only be a graph of that side.
    side: str | None = None

    def operator(self, ratings: Matrix) -> Operator:
        """Multiplication by the adjacency matrix. Its nodes are the rows of `ratings`."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """JSON that tells this graph from others. Models record it and `--resume` compares it."""
        return {"kind": type(self).__name__.lower()}


class DataGraph(Graph):
    """A graph made from a table of links or of features."""

    matrix: Matrix
    report: Report

    def __init__(self, source: Any, kind: Kind, **how: Any) -> None:
        self.form = "edges" if kind == "edges" else "features"
        if store.is_store(source):
            record = store.read_record(source, "graph")
            if record.content["form"] != self.form:
                raise StoreError(f"{record.url} holds {record.content['form']}, not {self.form}")
            self.matrix = Matrix.read(record, record.content["matrix"])
            self.report = Report(**record.content["report"])
        else:
            self.matrix, self.report = ingest(source, kind, square=kind == "edges", **how)

    def describe(self) -> dict[str, Any]:
        summary = self.matrix.summary
        return {**super().describe(), "entries": summary.entries, "digest": summary.digest}

    @property
    def ids(self) -> Any:
        """The id of each row, as a pandas Index."""
        return self.matrix.rows.to_index("id")

    def to_dask(self) -> Any:
        """The links or features as given: a lazy Dask array of `sparse` chunks."""
        return self.matrix.to_dask()

    def info(self) -> dict[str, Any]:
        counts = {"ids": len(self.matrix.rows), "entries": len(self.matrix)}
        return {"kind": "graph", "form": self.form, **counts, **self.report.shown()}

    def save(self, location: store.Location, *, overwrite: bool = False) -> None:
        """Write a store that can stand for the source from now on."""
        with (
            store.writing(location, "graph", overwrite) as record,
            building("saving", len(self.matrix)),
        ):
            record.content.update(
                form=self.form, matrix=self.matrix.write(record), report=asdict(self.report)
            )
        self.matrix = Matrix.read(record, record.content["matrix"])

    def __repr__(self) -> str:
        size = f"{len(self.matrix):,} entries over {len(self.matrix.rows):,} ids"
        return f"<{type(self).__name__} graph: {size}>"


def product(stripes: Blocks, dense: Whole) -> Blocks:
    """A sparse matrix times a dense one, lazily."""
    return stripes.map(block_product, dense)


def block_product(stripe: Stripe, dense: Table) -> np.ndarray:
    out = np.zeros((stripe.height, dense.width), np.float32)
    for rows, tile, table in dense.tiles(stripe):
        add_product(*tile, table, out[rows], lanes_of(table))
    return out


def reciprocal(values: np.ndarray) -> np.ndarray:
    """`1 / values` in float32, and zero where there is nothing to divide by."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > 1e-30).astype(np.float32)


def inverse_lengths(stripe: Stripe) -> np.ndarray:
    """A column that scales each row to unit length."""
    return reciprocal(np.sqrt(stripe.squares()))[:, None]


def unit_entries(stripe: Stripe) -> Stripe:
    return stripe.scaled(inverse_lengths(stripe))


@dataclass(frozen=True)
class Laplacian:
    """`L = diag(degrees) − W`. The degrees come from W itself, so that `L @ 1 = 0`."""

    multiply: Operator
    degrees: Blocks  # a column

    @classmethod
    def of(cls, multiply: Operator, axis: Axis, scaled: bool) -> "Laplacian":
        """With `scaled`, W becomes `D^-½ W D^-½`, so that a weight means the same on any graph."""
        degrees = multiply(axis.filled(1, 1)).keep()
        if not scaled:
            return cls(multiply, degrees.hold(4 * len(axis)))
        scale = degrees.map(np.sqrt).map(reciprocal).keep().hold(4 * len(axis))

        def multiply_scaled(rows: Blocks) -> Blocks:
            return multiply(rows.map(np.multiply, scale)).map(np.multiply, scale)

        return cls.of(multiply_scaled, axis, scaled=False)
