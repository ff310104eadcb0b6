"""Train myFM on the arrays that `benchmarks.bayes` saved, and print its RMSE and seconds.

This runs in myFM's own environment, which has no dcf.
"""

import json
import sys
import time

import numpy as np
import scipy.sparse
from myfm import MyFMRegressor, RelationBlock

RANK, SWEEPS, BURN_IN = 16, 150, 5


def main(folder: str) -> None:
    data = np.load(f"{folder}/ratings.npz")
    sides = {name: scipy.sparse.load_npz(f"{folder}/{name}.npz") for name in ("user", "item")}
    train, test = (
        [RelationBlock(data[f"{part}_{name}"], sides[name]) for name in sides]
        for part in ("train", "test")
    )
    total, predicting = np.zeros(len(data["test"])), 0.0
    no_columns = scipy.sparse.csr_matrix((len(total), 0))

    def predict(sweep, draw, *_):  # keeping every draw until the end would take gigabytes
        nonlocal predicting
        began = time.perf_counter()
        if sweep >= BURN_IN:
            total[:] += draw.predict_score(no_columns, test)
        predicting += time.perf_counter() - began
        return False, None

    ratings, groups = data["train"], data["groups"].tolist()
    began = time.perf_counter()
    MyFMRegressor(rank=RANK).fit(
        None, ratings, train, n_iter=SWEEPS, n_kept_samples=1, group_shapes=groups, callback=predict
    )
    seconds = time.perf_counter() - began - predicting
    errors = (total / (SWEEPS - BURN_IN)).clip(ratings.min(), ratings.max()) - data["test"]
    print(json.dumps({"rmse": float(np.sqrt(np.mean(errors**2))), "seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1])
