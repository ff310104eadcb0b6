"""The cost of one multiplicative sweep: against NumPy and SciPy, and with complete graphs."""

import tempfile

import numpy as np
import scipy.sparse

import dcf
from benchmarks import harness

RANK, SWEEPS = 32, 60


def numpy_sweep(ratings: dcf.Ratings, piece: int) -> float:
    """Seconds for both sides by gathers of `piece` ratings, `einsum` and SciPy's products."""
    frame = ratings.to_frame()
    rows, columns = ratings.users.get_indexer(frame.user), ratings.items.get_indexer(frame.item)
    matrix = scipy.sparse.csr_array((frame.rating.to_numpy(), (rows, columns)))
    random = np.random.default_rng(0)
    users, items = (random.random((size, RANK), np.float32) for size in matrix.shape)
    fitted = matrix.copy()

    def sweep() -> None:
        for side in ("users", "items"):
            for start in range(0, len(rows), piece):
                part = slice(start, start + piece)
                gathered = users.take(rows[part], axis=0), items.take(columns[part], axis=0)
                np.einsum("ij,ij->i", *gathered, out=fitted.data[part])
            if side == "users":
                users[:] *= (matrix @ items) / (fitted @ items)
            else:
                items[:] *= (matrix.T @ users) / (fitted.T @ users)

    return harness.best_time(sweep)


def dcf_sweep(ratings: dcf.Ratings, **where: int) -> float:
    model = dcf.GWNMF(rank=RANK, solver="mu", l2=5, max_iter=SWEEPS, tol=0)
    with dcf.runtime(**where), dcf.quiet():
        return min(harness.sweep_seconds(model.fit(ratings).history) for _ in range(3))


def complete_graphs() -> None:
    ratings = harness.public_data() / "epinions/ratings_data.txt"
    harness.header("Epinions, GWNMTF, rank 20", "Sweeps", "Seconds", "ms a sweep", "Peak MB")
    for name, sweeps, graphs in [
        ("no graph", 300, []),
        ("both complete cosine graphs", 1500, ["--user-graph=ratings", "--item-graph=ratings"]),
    ]:
        with tempfile.TemporaryDirectory() as folder:
            settings = ["--model=gwnmtf", "--paper", "--rank=20", f"--max-iter={sweeps}", *graphs]
            run = harness.run(*harness.DCF, "train", ratings, *settings, "-o", f"{folder}/m")
            sweep = harness.sweep_seconds(dcf.load(f"{folder}/m").history)
        harness.row(name, sweeps, run.seconds, 1000 * sweep, run.peak_mb)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=["synth10m", "epinions"])
    arguments = parser.parse_args()
    if arguments.only != "epinions":
        ratings = dcf.Ratings.read(arguments.inputs / "synth10m/train.txt")
        baseline, tuned = (numpy_sweep(ratings, piece) for piece in (len(ratings), 1 << 13))
        harness.header("synth10m, rank 32", "ms a sweep", "Times as fast")
        harness.row("NumPy and SciPy", 1000 * baseline, 1)
        harness.row("the same, in pieces that fit the cache", 1000 * tuned, baseline / tuned)
        for name, where in [("two threads", {"threads": 2}), ("two workers", {"workers": 2})]:
            seconds = dcf_sweep(ratings, **where)
            harness.row(f"dcf, {name}", 1000 * seconds, baseline / seconds)
    if arguments.only != "synth10m":
        complete_graphs()


if __name__ == "__main__":
    main()
