"""Top-N models against their peers, each on the same cores and scored by the same code.

`slim` needs KarypisLab's `slim_learn` on the PATH, and LensKit in the Python of --lenskit-python.
`ials` and `lists` need implicit.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

import dcf
from benchmarks.harness import DCF, best_time, header, parser, row, run
from dcf.engine import Blocks
from dcf.engine.rows import stacked
from dcf.experiments.synthetic import World
from dcf.models.measures import measure
from dcf.models.scoring import Scorer

L1, L2, RANK = 1, 500, 32
LENSKIT = """
import sys, time, pandas, scipy.sparse
from lenskit.data import from_interactions_df
from lenskit.knn import SLIMScorer
from lenskit.training import TrainingOptions
frame = pandas.read_csv(sys.argv[1], sep=" ", names=["user_id", "item_id", "rating"])
data = from_interactions_df(frame)
model = SLIMScorer(l1_reg=float(sys.argv[3]), l2_reg=float(sys.argv[4]), max_iters=int(sys.argv[5]))
began = time.perf_counter()
model.train(data, TrainingOptions())
print(time.perf_counter() - began)
scipy.sparse.save_npz(sys.argv[2], model.weights)
"""


def read(inputs, name):
    return [dcf.Ratings.read(inputs / name / f"{part}.txt") for part in ("train", "test")]


def ones(ratings):
    whole = stacked(list(ratings.matrix.by_row.blocks))
    arrays = np.ones(len(ratings), np.float32), whole.columns.astype(np.int32), whole.offsets
    return sparse.csr_matrix(arrays, ratings.shape)


def objective(gram, weights):
    fit = np.trace(gram) - 2 * weights.multiply(gram).sum() + weights.multiply(gram @ weights).sum()
    return fit / 2 + L2 / 2 * weights.power(2).sum() + L1 * weights.sum()


def slim(arguments):
    train, test = read(arguments.inputs, "ml1m")
    matrix, model = ones(train), dcf.SLIM(binary=True, l1=L1, l2=L2)
    gram = (matrix.T @ matrix).toarray().astype(float)
    own = best_time(lambda: model.fit(train), 2)
    header("SLIM on ml1m", "seconds", "objective", "times dcf's")

    def report(name, seconds, weights):
        value = objective(gram, sparse.csc_array(weights, dtype=float))
        row(name, seconds, f"{value:,.1f}", seconds / own)

    report(f"dcf, nDCG@10 {model.evaluate(test)['ndcg']:.4f}", own, model.weights)
    with tempfile.TemporaryDirectory() as folder:
        triples, out = f"{folder}/train.ijv", f"{folder}/weights"
        np.savetxt(triples, np.column_stack([*matrix.nonzero(), matrix.data]), "%d")
        for tolerance in arguments.tolerances:
            options = "-ifmt=ijv", "-binarize", f"-l1r={L1}", f"-l2r={L2}", f"-optTol={tolerance}"
            log = run("slim_learn", *options, f"-nthreads={os.cpu_count()}", triples, out).output
            sources, targets, values = np.loadtxt(out, unpack=True)
            weights = sparse.coo_array(
                (values, (sources.astype(int), targets.astype(int))), gram.shape
            )
            seconds = float(re.search(r"Total:\s+([\d.]+)", log)[1])
            report(f"KarypisLab, -optTol={tolerance}", seconds, weights)
        for passes in arguments.passes:
            command = arguments.lenskit_python, "-c", LENSKIT, triples, out, L1, L2, passes
            seconds = float(run(*command).output.split()[-1])
            report(f"LensKit, max_iters={passes}", seconds, sparse.load_npz(f"{out}.npz"))


def ndcg_of(train, test, users, items):
    matrix = train.matrix
    sides = (
        Blocks.of(np.split(factors, axis.starts[1:-1]))
        for factors, axis in ((users, matrix.rows), (items, matrix.columns))
    )
    scorer = Scorer.of_vectors(matrix, *sides, users.mean(axis=0, keepdims=True))
    return measure(scorer, test.matrix, 10)["ndcg"]


def ials(arguments):
    """The same objective on both sides: a confidence of 3, and the penalty that dcf chooses."""
    from implicit.cpu.als import AlternatingLeastSquares

    header("data", "sweeps", "implicit s", "nDCG@10", "dcf s", "nDCG@10", "ratio")
    for name in arguments.data or ("ml1m", "epinions", "synth10m"):
        train, test = read(arguments.inputs, name)
        matrix = ones(train)
        l2 = dcf.IALS(rank=RANK, alpha=2, binary=True, max_iter=1).fit(train).settings["l2"]
        for sweeps in (5, 10):
            model = dcf.IALS(rank=RANK, l2=l2, alpha=2, binary=True, max_iter=sweeps, tol=0)
            own = best_time(lambda: model.fit(train), 2)  # noqa: B023
            with threadpool_limits(1, "blas"):
                peer = AlternatingLeastSquares(RANK, l2, 3, iterations=sweeps, random_state=0)
                began = time.perf_counter()
                peer.fit(matrix, show_progress=False)
                seconds = time.perf_counter() - began
            theirs = ndcg_of(train, test, peer.user_factors, peer.item_factors)
            row(name, sweeps, seconds, theirs, own, model.evaluate(test)["ndcg"], seconds / own)


def lists(arguments):
    """Both sides rank with the same factors. dcf's time includes the frame of ids."""
    from implicit.cpu.als import AlternatingLeastSquares

    header("top 10 for all", "implicit s", "dcf s", "ratio", "same items")
    for name in arguments.data or ("epinions", "synth10m"):
        train, _ = read(arguments.inputs, name)
        model = dcf.IALS(rank=RANK, l2=10, alpha=10, binary=True, max_iter=10).fit(train)
        own, matrix, users = best_time(model.recommend, 2), ones(train), np.arange(train.shape[0])
        with threadpool_limits(1, "blas"):
            peer = AlternatingLeastSquares(RANK)
            peer.user_factors, peer.item_factors = map(
                np.array, (model.user_factors, model.item_factors)
            )
            began = time.perf_counter()
            positions, _ = peer.recommend(users, matrix, N=10)
            seconds = time.perf_counter() - began
        same = np.mean(train.items[positions.ravel()] == model.recommend()["item"].to_numpy())
        row(name, seconds, own, seconds / own, f"{same:.3%}")


def defaults(arguments):
    """Each model with nothing set: its accuracy, and how soon a loaded one answers."""
    header("data", "model", "fit s", "nDCG@10", "one user ms", "new user ms")
    for name in arguments.data or ("ml100k", "ml1m", "filmtrust", "epinions"):
        train, test = read(arguments.inputs, name)
        user, history = train.users[7], list(train.items[:20])
        for kind in arguments.models:
            began = time.perf_counter()
            model = dcf.models.MODELS[kind]().fit(train)
            seconds = time.perf_counter() - began
            waits = (
                1000 * best_time(lambda: model.recommend(**how), 20)  # noqa: B023
                for how in ({"users": user}, {"history": history})
            )
            row(name, kind, seconds, model.evaluate(test, top=10)["ndcg"], *waits)


def epinions(arguments):
    """Whole commands under --memory 2GB."""
    header("model", "seconds", "peak MB", "nDCG@10", "popularity")
    train, test = (arguments.inputs / "epinions" / f"{part}.txt" for part in ("train", "test"))
    for kind in ("slim", "gslim"):
        with tempfile.TemporaryDirectory() as folder:
            done = run(*DCF, "train", train, "-o", f"{folder}/m", "--model", kind, "--memory=2GB")
            scores = dcf.load(f"{folder}/m").evaluate(test)
        row(kind, done.seconds, done.peak_mb, scores["ndcg"], scores["popularity"]["ndcg"])


def large(arguments):
    """The top 10 of 200,000 items for 2 million users, under --memory 1GB."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        World(2_000_000, 200_000).write("ratings", 20_000_000, folder / "ratings")
        settings = "--model=ials", f"--rank={RANK}", "--l2=10", "--alpha=3", "--max-iter=4"
        train = *DCF, "train", folder / "ratings", "-o", folder / "m", *settings
        subprocess.run(train, check=True, stdout=sys.stderr)
        done = run(*DCF, "recommend", folder / "m", "-o", folder / "top.parquet", "--memory=1GB")
        info = dcf.info(folder / "m")
    header("users", "items", "seconds", "peak MB")
    row(info["users"], info["items"], done.seconds, done.peak_mb)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (slim, ials, lists, defaults, epinions, large)}
    options = parser(__doc__)
    options.add_argument("parts", nargs="+", choices=parts)
    options.add_argument("--data", nargs="+")
    options.add_argument(
        "--models", nargs="+", default=["popular", "gwnmf", "gwnmtf", "mf", "ials", "gslim", "slim"]
    )
    options.add_argument("--lenskit-python", default=sys.executable)
    options.add_argument("--tolerances", nargs="*", default=["1e-7", "1e-5"])
    options.add_argument("--passes", nargs="*", default=[100, 10])
    arguments = options.parse_args()
    with dcf.quiet():
        for part in arguments.parts:
            parts[part](arguments)
