import numpy as np
import pytest
import scipy.sparse

from dcf.engine import Stripe
from dcf.kernels.topk import empty_heaps
from dcf.models.shelves import VectorShelf


@pytest.mark.parametrize("seed", range(5))
def test_skipping_panels_loses_no_top_item(seed):
    random = np.random.default_rng(seed)
    users, items = (random.normal(size=(size, 6)).astype(np.float32) for size in (50, 3000))
    # As in a rating model's score: columns where users are long and few items are.
    users[:, 3:] *= 10
    items[:, 3:] *= random.pareto(2, (len(items), 1)) / 50
    seen = random.random((len(users), len(items))) < 0.1
    history = Stripe.from_scipy(scipy.sparse.csr_array(seen, dtype=np.float32))
    heaps = empty_heaps(len(users), 10)

    VectorShelf.of(items, 0).offer(users, history, None, heaps)

    scores = np.where(seen, -np.inf, users.astype(float) @ items.T)
    assert np.array_equal(np.sort(heaps[1]), np.sort(np.argsort(-scores)[:, :10]))
