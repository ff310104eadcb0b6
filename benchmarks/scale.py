"""Large generated jobs through the command line, with each process's peak memory.

Data is generated into the folder of inputs on first use. `billion` needs 60 GB of disk.
"""

import json
import shutil
import zlib
from pathlib import Path
from typing import Any

import dcf
from benchmarks import harness
from dcf.experiments.synthetic import World

SETTINGS = ["--rank=32", "--l2=5", "--l2-per-rating=0.04", "--tol=0"]
COLUMNS = "Step", "Seconds", "Seconds a sweep", "Peak MB", "All processes, MB", "Model checksum"


def generated(folder: Path, world: World, kind: str, count: int) -> Path:
    if not folder.exists():
        world.write(kind, count, folder)
    return folder


def step(name: str, *arguments: Any) -> None:
    run = harness.run(*harness.DCF, *arguments)
    harness.row(name, run.seconds, "", round(run.peak_mb), round(run.total_mb), "")


def ingested(source: Path, *options: str) -> Path:
    store = source.with_suffix(".zarr")
    if not store.exists():
        step(f"ingest {source.name} {' '.join(options)}", "ingest", source, "-o", store, *options)
    return store


def train(store: Path, *options: Any) -> Path:
    output = store.with_suffix(".model")
    shutil.rmtree(output, ignore_errors=True)
    run = harness.run(*harness.DCF, "train", store, "-o", output, *SETTINGS, *options)
    model, checksum = dcf.load(output), 0
    for name in ("user_factors", "item_factors"):
        for block in getattr(model, name).blocks.ravel():
            checksum = zlib.crc32(block.compute().data, checksum)
    shown = " ".join(str(option).partition(":")[0] for option in options)
    sweep = harness.sweep_seconds(model.history)
    memory = round(run.peak_mb), round(run.total_mb)
    harness.row(f"train {shown}", run.seconds, sweep, *memory, f"{checksum:08x}")
    return output


def hundred_million(inputs: Path) -> Path:
    source = generated(inputs / "r100m", World(700_000, 100_000), "ratings", 100_000_000)
    return ingested(source, "--memory=1GB")


def budget(inputs: Path) -> None:
    store = hundred_million(inputs)
    for solver in ("mu", "cg"):
        train(store, f"--solver={solver}", "--max-iter=6")
        model = train(store, f"--solver={solver}", "--max-iter=6", "--memory=1GB")
    step("evaluate, every rating", "evaluate", model, store, "--memory=1GB")
    pairs, output = store.with_suffix(""), store.with_suffix(".parquet")
    step("predict, every row", "predict", model, pairs, "-o", output, "--memory=1GB", "--overwrite")
    step("split", "split", store, "-o", store.with_suffix(".split"), "--memory=1GB", "--overwrite")


def workers(inputs: Path) -> None:
    store = hundred_million(inputs)
    for solver in ("mu", "cg"):
        for count in (1, 2):
            train(store, f"--solver={solver}", "--max-iter=10", f"--workers={count}", "--threads=1")


def billion(inputs: Path) -> None:
    world = World(5_000_000, 500_000)
    store = ingested(generated(inputs / "r1b", world, "ratings", 10**9), "--memory=4GB")
    model = train(store, "--max-iter=4", "--memory=4GB")
    scores = dcf.load(model).evaluate(world.ratings(1_000_000, piece=10**6))
    print(json.dumps(scores))


def users(inputs: Path) -> None:
    world, where = World(20_000_000, 100_000, skew=3), ["--workers=2", "--memory=1.5GB"]
    store = ingested(generated(inputs / "r20m", world, "ratings", 100_000_000), *where)
    links = generated(inputs / "t20m", world, "trust", 100_000_000)
    graph = ingested(links, "--graph=trust", *where)
    train(store, f"--user-graph=trust:{graph}", "--user-weight=5", "--max-iter=2", *where)


def main() -> None:
    cases = {case.__name__: case for case in (budget, workers, billion, users)}
    parser = harness.parser(__doc__)
    parser.add_argument("case", choices=cases)
    arguments = parser.parse_args()
    harness.header(*COLUMNS)
    cases[arguments.case](arguments.inputs)


if __name__ == "__main__":
    main()
