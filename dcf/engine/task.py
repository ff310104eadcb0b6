"""The one function that workers run."""

import io
import pickle
from typing import Any

from dcf.engine.expression import evaluate, resolve


class _Unpacker(pickle.Unpickler):
    def __init__(self, payload: bytes, inputs: tuple[Any, ...]) -> None:
        expression, arrays = pickle.loads(payload)
        super().__init__(io.BytesIO(expression), buffers=resolve(arrays))
        self.inputs = inputs

    def persistent_load(self, number: int) -> Any:
        return self.inputs[number]


def run_task(payload: bytes, *inputs: Any) -> list[Any]:
    """Evaluate a pickled expression for a run of blocks, given the values of its futures."""
    node, indices = _Unpacker(payload, inputs).load()
    return evaluate(node, indices)
