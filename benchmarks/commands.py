"""Every command and its Python form as whole processes, by size, kind of id and skew.

Ratings are generated as CSV into the folder of inputs on first use. A cell has the seconds of the
command, those of the Python script, and the larger of their peaks in MB.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from itertools import product
from pathlib import Path

import pyarrow.compute as pc

from benchmarks import harness
from dcf import tables
from dcf.experiments.synthetic import PIECE_ROWS, World

SKEWS = {"even": 1, "skewed": 5}  # at 5, the busiest 1% of users or items have 40% of the rows
FIXED = "--l2=5 --max-iter=3"
LOADED = "dcf.load('model')."
# A command, and the script that does the same. Later steps read the outputs of earlier ones.
STEPS = {
    "ingest": ("ingest {train} -o store", "dcf.Ratings.read('{train}').save('store')"),
    "append": (
        "ingest {test} -o copy --append",
        "dcf.Ratings.read('copy').append('{test}').save('copy', overwrite=True)",
    ),
    "info": ("info store", "dcf.info('store')"),
    "split": (
        "split store -o out",
        "[p.save(f'out/{{n}}') for n, p in enumerate(dcf.Ratings.read('store').split())]",
    ),
    "train": ("train store -o model", "dcf.GWNMF().fit('store').save('model')"),
    "evaluate": ("evaluate model {test}", LOADED + "evaluate('{test}')"),
    "evaluate --top": ("evaluate model {test} --top 10", LOADED + "evaluate('{test}', top=10)"),
    "predict": ("predict model {test} -o out/p.csv", LOADED + "predict('{test}')"),
    "recommend one": ("recommend model --user {user}", LOADED + "recommend('{user}')"),
    "recommend all": ("recommend model -o out/r.parquet", LOADED + "recommend()"),
    "similar": ("similar model -o out/s.parquet", LOADED + "similar()"),
    "explain": (
        "explain model --user {user} --item {item}",
        LOADED + "explain('{user}', '{item}')",
    ),
    "export": ("export model -o out", LOADED + "export('out')"),
    "report": (
        "report model -o out/m.html --test {test}",
        "dcf.report('model', 'out/m.html', test='{test}')",
    ),
    "tune": (
        f"tune store -o out --grid rank=8,16 {FIXED}",
        "dcf.tune(dcf.GWNMF(l2=5, max_iter=3), 'store', dict(rank=[8, 16]))",
    ),
    "submit": (
        "submit --wait export model -o out",
        "dcf.submit('export', 'model', output='out').wait()",
    ),
}
SURPRISE = """
from surprise import SVD, Dataset, Reader, dump
ratings = Dataset.load_from_file('{}', Reader(sep='\\t')).build_full_trainset()
dump.dump('svd', algo=SVD().fit(ratings))
"""


def generated(inputs: Path, size: int, ids: str, skew: str) -> dict[str, str]:
    """Training ratings, a hundredth as many more, and a user and an item among them."""
    world = World(max(size // 100, 1000), max(size // 1000, 1000), skew=SKEWS[skew])
    prefixes = {"user": "user-", "item": "B00"} if ids == "string" else {}

    def piece(number: int, count: int):
        table = world.ratings(count, number)
        for place, (name, prefix) in enumerate(prefixes.items()):
            named = pc.binary_join_element_wise(prefix, table[name].cast("string"), "")
            table = table.set_column(place, name, named)
        return table

    files = {part: inputs / f"{size}-{ids}-{skew}/{part}.csv" for part in ("train", "test")}
    if not files["test"].exists():
        counts = [min(PIECE_ROWS, size - start) for start in range(0, size, PIECE_ROWS)]
        tables.write(map(piece, range(len(counts)), counts), files["train"], overwrite=True)
        tables.write([piece(len(counts), size // 100)], files["test"])
    return {**files, **{name: prefixes.get(name, "") + "0" for name in ("user", "item")}}


def measure(name: str, names: dict[str, str], forms: list[str]) -> str:
    command, script = (text.format(**names) for text in STEPS[name])
    lines = {
        "command": [*harness.DCF, *command.split()],
        "python": [sys.executable, "-c", f"import dcf; {script}"],
    }
    runs = []
    for form in forms:
        for made in ("out", "copy", {"ingest": "store", "train": "model"}.get(name, "out")):
            shutil.rmtree(made, ignore_errors=True)
        if name == "append":
            shutil.copytree("store", "copy")
        runs.append(harness.run(*lines[form]))
    seconds = " / ".join(f"{run.seconds:.1f}" for run in runs)
    return f"{seconds}, {max(run.peak_mb for run in runs):,.0f}"


def against_surprise() -> None:
    ratings = harness.public_data() / "ml-100k/u.data"
    harness.header("Default training on ML-100K", "Seconds, best of 3", "Peak MB")
    for name, line in {
        "dcf train": [*harness.DCF, "train", ratings, "-o", "model", "--overwrite"],
        "Surprise SVD": [sys.executable, "-c", SURPRISE.format(ratings)],
    }.items():
        harness.row(name, *min(harness.run(*line) for _ in range(3))[:2])


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--sizes", type=float, nargs="*", default=[1e5, 1e7, 1e8])
    parser.add_argument("--ids", nargs="+", default=["integer", "string"])
    parser.add_argument("--skews", nargs="+", default=list(SKEWS), choices=SKEWS)
    parser.add_argument("--forms", nargs="+", default=["command", "python"])
    parser.add_argument("--steps", nargs="+", default=list(STEPS), choices=STEPS)
    parser.add_argument("--surprise", action="store_true", help="also race a Surprise script")
    options = parser.parse_args()
    inputs, cases = options.inputs.resolve(), list(product(options.ids, options.skews))
    with tempfile.TemporaryDirectory(dir=inputs) as folder, chdir(folder):
        for size in map(int, options.sizes):
            columns = []
            for case in cases:
                names = generated(inputs, size, *case)
                columns.append([measure(step, names, options.forms) for step in options.steps])
            harness.header(f"{size:,} ratings", *map(", ".join, cases))
            for cells in zip(options.steps, *columns, strict=True):
                harness.row(*cells)
        if options.surprise:
            against_surprise()


if __name__ == "__main__":
    main()
