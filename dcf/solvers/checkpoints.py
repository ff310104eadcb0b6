"""The one checkpoint of a run. Writing the next deletes the last, so disk use stays bounded."""

import json
import time
from typing import Any

from dcf import store
from dcf.errors import InputError
from dcf.solvers.state import State, kept, read_state, write_state

INTERVAL_SECONDS = 30.0
MOST_OVERHEAD = 0.1  # of the run's time, where writing is slow


class Checkpoints:
    def __init__(self, location: store.Location, identity: dict[str, Any], every: float | None):
        """`identity` is all that decides the result. `every` is the interval in seconds."""
        self.url = store.locate(location)
        self.identity = json.loads(json.dumps(identity))
        self.every = every
        self._due = time.monotonic() + (INTERVAL_SECONDS if every is None else every)
        store.check_writable(self.url, "checkpoint", overwrite=True)

    def load(self) -> tuple[State, dict[str, Any]] | None:
        """The saved state and notes, or None if the run never got as far as a checkpoint."""
        if not store.is_complete(self.url):
            return None
        record = store.read_record(self.url, "checkpoint")
        saved = record.content["identity"]
        changes = [
            f"{name} changed" if name in ("ratings", "graphs", "warm start")
            else f"{name} was {saved.get(name)} and is now {value}"
            for name, value in self.identity.items()
            if saved.get(name) != value
        ]  # fmt: skip
        if changes:
            raise InputError(
                f"cannot resume from {self.url}: {'; '.join(changes)}. "
                "Leave out --resume to start again"
            )
        return kept(read_state(record, record.content["state"])), record.content["notes"]

    def due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self, state: State, notes: dict[str, Any]) -> None:
        began = time.monotonic()
        with store.writing(self.url, "checkpoint", overwrite=True) as record:
            saved = write_state(record, state)
            record.content.update(identity=self.identity, notes=notes, state=saved)
        now = time.monotonic()
        usual = max(INTERVAL_SECONDS, (now - began) / MOST_OVERHEAD)
        self._due = now + (usual if self.every is None else self.every)
