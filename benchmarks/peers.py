"""The peers' training runs, each as a curve of held-out RMSE against seconds.

Loading is never timed. A peer that is not installed raises ImportError or FileNotFoundError.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

CORES = os.cpu_count()
Curve = list[tuple[float, float]]  # seconds, RMSE


class Data(NamedTuple):
    folder: Path
    train: pd.DataFrame
    test: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Data":
        names = ["user", "item", "rating"]
        files = (folder / "train.txt", folder / "test.txt")
        return cls(folder, *(pd.read_csv(f, sep=" ", names=names, engine="pyarrow") for f in files))

    def rmse(self, predictions: Any) -> float:
        ratings = self.train.rating
        clipped = np.nan_to_num(predictions, nan=ratings.mean()).clip(ratings.min(), ratings.max())
        return float(np.sqrt(np.mean((clipped - self.test.rating.to_numpy()) ** 2)))


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def libmf_command(rank: int, l2: float, epochs: int, non_negative: bool = False) -> list[str]:
    options = f"mf-train -k {rank} -s {CORES} -l2 {l2} -t {epochs}".split()
    return [*options, "--nmf"] if non_negative else options


def libmf(data: Data, rank: int, l2: float, epochs: int, non_negative: bool = False) -> Curve:
    """An epoch's time is the gap between lines of its log, in a run with no test file.

    The RMSE is that of its own log, which is not clipped.
    """
    command, times = libmf_command(rank, l2, epochs, non_negative), []
    with tempfile.TemporaryDirectory() as folder:
        files = [data.folder / "train.txt", f"{folder}/model"]
        with subprocess.Popen(["stdbuf", "-oL", *command, *files], stdout=subprocess.PIPE) as run:
            times = [time.perf_counter() for _ in run.stdout]
        scored = [*command, "-p", data.folder / "test.txt", *files]
        log = subprocess.run(scored, capture_output=True, text=True, check=True).stdout
    epoch = float(np.median(np.diff(times[1:])))
    errors = [float(line.split()[2]) for line in log.splitlines()[1:]]
    return [(epoch * number, rmse) for number, rmse in enumerate(errors, 1)]


def cmfrec(data: Data, rank: int, sweeps: tuple[int, ...] = (2, 3, 5)) -> Curve:
    import scipy.sparse
    from cmfrec import CMF

    train, curve = data.train, []
    shape = [max(part[name].max() for part in data[1:]) + 1 for name in ("user", "item")]
    matrix = scipy.sparse.coo_matrix((train.rating.astype("f4"), (train.user, train.item)), shape)
    for count in sweeps:
        model = CMF(
            k=rank, lambda_=0.06, scale_lam=True, niter=count, finalize_chol=False, use_float=True,
            nthreads=CORES, verbose=False, precompute_for_predictions=False,
        )  # fmt: skip
        seconds, _ = timed(lambda model=model: model.fit(matrix))
        curve.append((seconds, data.rmse(model.predict(data.test.user, data.test.item))))
    return curve


def surprise(data: Data, rank: int, epochs: int = 20) -> Curve:
    from surprise import SVD, Dataset, Reader

    scale = data.train.rating.min(), data.train.rating.max()
    ratings = Dataset.load_from_df(data.train, Reader(rating_scale=scale)).build_full_trainset()
    seconds, model = timed(lambda: SVD(n_factors=rank, n_epochs=epochs).fit(ratings))
    pairs = zip(data.test.user, data.test.item, strict=True)
    return [(seconds, data.rmse([model.predict(*pair).est for pair in pairs]))]


def spark(data: Data, rank: int, non_negative: bool = False, sweeps: int = 10) -> Curve:
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    settings = {
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": CORES,
    }
    session = SparkSession.builder.master(f"local[{CORES}]").config(map=settings).getOrCreate()
    train, test = (
        session.read.csv(
            str(data.folder / name), "user int, item int, rating float", sep=" "
        ).cache()
        for name in ("train.txt", "test.txt")
    )
    train.count()
    solver = ALS(
        rank=rank, maxIter=sweeps, regParam=0.05, nonnegative=non_negative,
        numUserBlocks=CORES, numItemBlocks=CORES,
    )  # fmt: skip
    seconds, model = timed(lambda: solver.fit(train))
    scored = model.transform(test).toPandas()
    session.stop()
    return [(seconds, data._replace(test=scored).rmse(scored.prediction.to_numpy()))]
