"""One blocked map-reduce, on threads or on a Dask cluster, in memory or through disk.

The engine knows no model, and a model knows no scheduler. docs/architecture.md has the picture.
"""

from dcf.engine.blocks import Blocks, Total
from dcf.engine.planning import Engine, current, inline, plan, runtime
from dcf.engine.stripe import Stripe
from dcf.engine.table import Each, Table, Whole, padded, padded_width

__all__ = [
    "Blocks",
    "Each",
    "Engine",
    "Stripe",
    "Table",
    "Total",
    "Whole",
    "current",
    "inline",
    "padded",
    "padded_width",
    "plan",
    "runtime",
]
