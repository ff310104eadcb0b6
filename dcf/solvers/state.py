"""What a model learns: named blocks, and small arrays that every task gets whole."""

from typing import Any

import numpy as np

from dcf import store
from dcf.engine import Blocks, Stripe, current

State = dict[str, Any]  # of Blocks (of arrays or of Stripes) and of NumPy arrays


def kept(state: State) -> State:
    """The same state, where no lost worker or replaced store can take it away."""
    return {name: v.keep() if isinstance(v, Blocks) else v for name, v in state.items()}


def shorn(state: State) -> State:
    """The state without its history, which a cluster would replay after losing a worker."""
    return kept(state) if current().executor.remote else state


def _arrays(block: Any) -> dict[str, np.ndarray]:
    return block._asdict() if isinstance(block, Stripe) else {"rows": block}


def write_state(record: store.Record, state: State, folder: str = "state") -> dict[str, Any]:
    saved: dict[str, Any] = {}
    store.write_group("/".join(record.part(folder)), {})
    for name, value in state.items():
        if isinstance(value, Blocks):
            names = value.map(_arrays).write(record.part(f"{folder}/{name}"))
            saved[name] = {"blocks": len(value), "arrays": names}
        else:
            store.write_arrays(*record.part(folder), {name: value})
            saved[name] = None
    return saved


def read_state(record: store.Record, saved: dict[str, Any], folder: str = "state") -> State:
    state: State = {}
    for name, form in saved.items():
        if form is None:
            (state[name],) = store.read_arrays(*record.part(folder), [name])
        else:
            arrays = Blocks.read(record.part(f"{folder}/{name}"), form["blocks"], form["arrays"])
            state[name] = arrays.pick(0) if form["arrays"] == ["rows"] else arrays.map(Stripe._make)
    return state
