"""The folder of a run of many fits. Each fit is saved as it ends, so that the run can resume."""

import hashlib
import json
import re
from typing import Any

from dcf import store
from dcf.errors import InputError, StoreError
from dcf.store.locations import children, read_json, write_text

RUN, RESULTS = "run.json", "results.json"
ENTRY = re.compile(r"[0-9a-f]{20}\.json")


def plain(value: Any) -> Any:
    """The value as it would come back from JSON."""
    return json.loads(json.dumps(value, default=lambda v: getattr(v, "tolist", v.__repr__)()))


def check_writable(location: store.Location, kind: str, resume: bool, overwrite: bool) -> Any:
    """Refuse a folder that may not be used. Return the run that it holds, if any."""
    url = store.locate(location)
    if resume and overwrite:
        raise InputError("give --resume or --overwrite, not both")
    if not children(url):
        return None
    try:
        run = read_json(f"{url}/{RUN}")["dcf"]
        found = run["kind"]
    except (OSError, ValueError, KeyError, TypeError):
        found = None
    if found != kind:
        raise StoreError(f"{url} exists and is not a {kind} run; choose another output")
    if not resume and not overwrite:
        raise StoreError(f"{url} exists; pass --resume to continue it or --overwrite to replace it")
    return run


class Journal:
    """Finished fits by label. With no location it keeps nothing."""

    def __init__(
        self,
        location: store.Location | None,
        kind: str,
        identity: dict[str, Any],
        resume: bool = False,
        overwrite: bool = False,
    ) -> None:
        """`identity` is all that decides the fits' results, apart from their labels."""
        self.url = None if location is None else store.locate(location)
        self._saved: set[str] = set()
        if self.url is None:
            if resume:
                raise InputError("resume needs the output folder of the earlier run")
            return
        identity = plain(identity)
        earlier = check_writable(self.url, kind, resume, overwrite)
        entries = set(filter(ENTRY.fullmatch, children(f"{self.url}/fits")))
        if earlier and resume:
            changed = [name for name in identity if identity[name] != earlier["identity"].get(name)]
            if changed:
                raise InputError(
                    f"cannot resume from {self.url}: the {' and the '.join(changed)} changed. "
                    "Pass --overwrite instead of --resume to start again"
                )
            self._saved = entries
            return
        for name in (RESULTS, *(f"fits/{entry}" for entry in entries)):
            store.remove(f"{self.url}/{name}")
        self.write(RUN, json.dumps({"dcf": {"kind": kind, "identity": identity}}))

    def get(self, label: dict[str, Any]) -> dict[str, Any] | None:
        if (name := _name(label)) not in self._saved:
            return None
        try:
            return dict(read_json(f"{self.url}/fits/{name}"))
        except ValueError:  # cut short by a power failure; the fit runs again
            return None

    def add(self, label: dict[str, Any], result: dict[str, Any]) -> None:
        self.write(f"fits/{_name(label)}", json.dumps(result))

    def write(self, name: str, text: str) -> None:
        if self.url is not None:
            write_text(f"{self.url}/{name}", text)


def _name(label: dict[str, Any]) -> str:
    text = json.dumps(plain(label), sort_keys=True)
    return f"{hashlib.sha256(text.encode()).hexdigest()[:20]}.json"
