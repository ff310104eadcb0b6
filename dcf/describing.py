"""What a store of any kind holds."""

from typing import Any

from dcf import store
from dcf.data import Ratings
from dcf.graphs.base import DataGraph
from dcf.models import load


def info(location: store.Location) -> dict[str, Any]:
    """Describe stored ratings, a stored graph, a model or a checkpoint, without reading arrays."""
    record = store.read_record(location)
    if record.kind == "ratings":
        return Ratings.read(location).info()
    if record.kind == "graph":
        return DataGraph(location, record.content["form"]).info()
    if record.kind == "model":
        return dict(load(location).info())
    return {"kind": record.kind, "sweeps": len(record.content["notes"]["history"])}
