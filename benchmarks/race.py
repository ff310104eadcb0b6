"""Time to a given held-out RMSE, beside LIBMF, cmfrec, Surprise and Spark's ALS.

Every side gets its settings, so no search is timed. dcf's are those that it chooses from the
training ratings, and LIBMF's penalty is the best of a few on the test ratings.
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import dcf
from benchmarks import harness, peers
from benchmarks.peers import Curve, Data

SWEEPS, EPOCHS = 20, 30


def dcf_curve(model: dcf.Model, ratings: dcf.Ratings, test: Path) -> Curve:
    """Each point is a whole `fit` call, from loaded ratings to a model."""
    curve = []
    for sweeps in (1, 2, 3, 4, 5, 6, 8, 10, 14, SWEEPS):
        limited = replace(model, max_iter=sweeps, tol=0)
        seconds = min(peers.timed(lambda m=limited: m.fit(ratings))[0] for _ in range(2))
        curve.append((seconds, limited.evaluate(test)["rmse"]))
        if len(curve) > 4 and curve[-1][1] > curve[-2][1] - 2e-4:
            break
    return curve


def reaching(curve: Curve, rmse: float) -> float:
    return min((seconds for seconds, error in curve if error <= rmse), default=float("inf"))


def best(curve: Curve) -> float:
    return min(rmse for _, rmse in curve)


def plot(curves: dict[str, Curve], title: str, target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(*zip(*curve, strict=True), marker="o", markersize=3, label=name)
    floor = min(map(best, curves.values()))
    axes.set(xscale="log", xlabel="Seconds of training", ylabel="Held-out RMSE", title=title)
    axes.set_ylim(floor - 0.003, floor + 0.05)
    axes.legend(fontsize=8)
    figure.savefig(target, dpi=110)


def race(folder: Path, rank: int, options) -> None:
    data, ratings, test = (
        Data.read(folder),
        dcf.Ratings.read(folder / "train.txt"),
        folder / "test.txt",
    )
    curves: dict[str, Curve] = {}
    for kind, rival in ((dcf.MF, "LIBMF"), (dcf.GWNMF, "LIBMF --nmf")):
        model, name = kind(rank=rank).fit(ratings).resolved(), f"dcf {kind.name}"
        curves[name] = dcf_curve(model, ratings, test)
        if options.workers:
            with dcf.runtime(workers=2):
                curves[f"{name}, two workers"] = dcf_curve(model, ratings, test)
        if not shutil.which("mf-train"):
            continue
        tries = [peers.libmf(data, rank, l2, EPOCHS, kind is dcf.GWNMF) for l2 in options.libmf_l2]
        curves[rival] = min(tries, key=best)
        near = max(best(curves[name]), best(curves[rival])) + 0.003  # a goal that both reach
        for goal in options.rmse or [near]:
            own, other = reaching(curves[name], goal), reaching(curves[rival], goal)
            bests = best(curves[name]), best(curves[rival])
            harness.row(folder.name, rank, kind.name, goal, own, other, other / own, *bests)
    others = {
        "cmfrec": lambda: peers.cmfrec(data, rank),
        "surprise": lambda: peers.surprise(data, rank),
        "spark": lambda: peers.spark(data, rank),
        "spark-nonnegative": lambda: peers.spark(data, rank, non_negative=True),
    }
    for name in options.peers:
        try:
            curves[name] = others[name]()
        except ImportError as error:
            print(f"# skipped {name}: {error}")
    for name, curve in curves.items() if options.peers else ():
        print(f"# {name}:", ", ".join(f"{rmse:.4f} at {seconds:.3g} s" for seconds, rmse in curve))
    if options.plot:
        plot(curves, f"{folder.name}, rank {rank}, {peers.CORES} cores", options.plot)


def whole_processes(folder: Path, rank: int, l2: float, sweeps: int, epochs: int) -> None:
    """From a text file to a saved model, start-up included; the better of two runs."""
    train, test = folder / "train.txt", folder / "test.txt"
    settings = f"--model=mf --rank={rank} --l2=5 --l2-per-rating={l2} --max-iter={sweeps} --tol=0"
    harness.header(f"{folder.name}, whole process", "Seconds", "Peak MB", "RMSE")
    with tempfile.TemporaryDirectory() as scratch:
        own, other = f"{scratch}/dcf", f"{scratch}/libmf"
        command = *harness.DCF, "train", train, *settings.split(), "-o", own, "--overwrite"
        run = min(harness.run(*command) for _ in range(2))
        harness.row("dcf", run.seconds, run.peak_mb, dcf.load(own).evaluate(test)["rmse"])
        command = *peers.libmf_command(rank, l2, epochs), "--quiet", train, other
        run = min(harness.run(*command) for _ in range(2))
        scored = harness.run("mf-predict", test, other, f"{scratch}/predictions").output
        harness.row("LIBMF", run.seconds, run.peak_mb, float(scored.split()[-1]))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("names", nargs="+", help="folders in the inputs")
    parser.add_argument("--ranks", type=int, nargs="+", default=[32])
    parser.add_argument("--rmse", type=float, nargs="+", help="goals; by default one both reach")
    parser.add_argument("--libmf-l2", type=float, nargs="+", default=[0.03, 0.06, 0.15])
    parser.add_argument("--peers", nargs="+", default=[], help="cmfrec, surprise, spark, ...")
    parser.add_argument("--workers", action="store_true", help="also on a LocalCluster")
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--process", type=int, nargs=2, metavar=("SWEEPS", "EPOCHS"))
    options = parser.parse_args()
    if not options.process:
        timing = "Goal", "dcf, s", "LIBMF, s", "Times as fast"
        harness.header("Data", "Rank", "Model", *timing, "dcf's best", "LIBMF's best")
    with dcf.quiet():
        for folder in (options.inputs / name for name in options.names):
            for rank in options.ranks:
                if options.process:
                    whole_processes(folder, rank, options.libmf_l2[0], *options.process)
                else:
                    race(folder, rank, options)


if __name__ == "__main__":
    main()
