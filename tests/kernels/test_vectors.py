import numpy as np
import pytest
from numba.core.errors import TypingError

from dcf.engine import padded
from dcf.kernels.products import add_product, pair_products
from dcf.kernels.vector import lanes_of


@pytest.mark.parametrize("rank", [1, 3, 16, 20, 40])
def test_inner_products_at_any_width(rank):
    left, right = np.random.default_rng(0).normal(size=(2, 9, rank)).astype(np.float32)
    rows, table = np.arange(-1, 9, dtype=np.int32), padded(left)
    found = pair_products(
        table, rows, padded(right), rows, np.stack([left[0], right[8]]), lanes_of(table)
    )
    np.testing.assert_allclose(found, [left[0] @ right[8], *(left * right).sum(axis=1)], atol=1e-5)


def test_a_row_past_two_to_the_31_elements_is_addressed_exactly(tmp_path):
    table = np.asarray(np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(2**27 + 9, 16)))
    table[-1] = np.arange(16)
    out, entry = np.zeros((1, 16), np.float32), (np.uint32([len(table) - 1]), np.float32([2]))
    add_product(np.array([0, 1]), *entry, table, out, lanes_of(table))
    assert out[0].tolist() == list(range(0, 32, 2))


@pytest.mark.parametrize("table", [np.ones((4, 16)), np.ones((4, 16), np.float32, order="F")])
def test_a_table_that_would_be_misread_is_refused(table):
    out, entry = np.zeros((1, 16), np.float32), (np.uint32([0]), np.float32([2]))
    with pytest.raises(TypingError):
        add_product(np.array([0, 1]), *entry, table, out, lanes_of(table))
