"""Keys for ids, and random numbers that depend on keys and a seed alone.

Saved stores hold these keys, and splits are promised to repeat: the functions must never change.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from dcf.kernels.compiler import inlined, kernel
from dcf.kernels.vector import intrinsic

U64 = np.uint64
LARGEST_KEY = U64(2**63 - 1)


@inlined
def mix(bits: np.uint64) -> np.uint64:
    """One step of the SplitMix64 generator: a bijection in which every bit affects every other."""
    bits += U64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> U64(30))) * U64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> U64(27))) * U64(0x94D049BB133111EB)
    return bits ^ (bits >> U64(31))


@inlined
def unit(bits: np.uint64) -> np.float64:
    """A number strictly between 0 and 1."""
    return (np.float64(bits >> U64(12)) + 0.5) / 2.0**52


@intrinsic
def _eight_bytes(_: Any, text: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(text)(context, builder, args[0]).data, [args[1]])
        word = ir.IntType(64)
        return builder.load(builder.bitcast(address, word.as_pointer()), align=1, typ=word)

    return types.uint64(text, types.int64), emit


@inlined
def _short_number(word: np.uint64, length: int) -> np.int64:
    """The plain whole number in a little-endian word's first 1 to 8 bytes, or else -1.

    All digits are taken at once, since a loop of varying length is mispredicted.
    """
    digits = (word ^ U64(0x3030303030303030)) << U64(64 - 8 * length)
    others = (digits | (digits + U64(0x7676767676767676))) & U64(0x8080808080808080)
    padded = (word & U64(0xFF) == U64(0x30)) & (length > 1)
    pairs = (digits * U64(10) + (digits >> U64(8))) & U64(0x00FF00FF00FF00FF)
    fours = (pairs * U64(100) + (pairs >> U64(16))) & U64(0x0000FFFF0000FFFF)
    number = (fours * U64(10_000) + (fours >> U64(32))) & U64(0xFFFFFFFF)
    return np.int64(-1) if (others != U64(0)) | padded else np.int64(number)


@kernel
def text_keys(offsets: np.ndarray, text: np.ndarray) -> np.ndarray:
    """A plainly written whole number is its own key. Any other id gets a negative hash."""
    keys = np.empty(len(offsets) - 1, np.int64)
    for index in range(len(keys)):
        start, stop = offsets[index], offsets[index + 1]
        if 0 < stop - start <= 8 and start + 8 <= len(text):
            keys[index] = _short_number(_eight_bytes(text, start), stop - start)
            if keys[index] >= 0:
                continue
        plain = 0 < stop - start < 20 and (text[start] != ord("0") or stop - start == 1)
        number = U64(0)
        for at in range(start, stop if plain else start):
            plain &= ord("0") <= text[at] <= ord("9")
            number = number * U64(10) + U64(text[at] - ord("0"))
        if not plain or number > LARGEST_KEY:
            number = U64(stop - start)
            for at in range(start, stop):
                number = mix(number) ^ U64(text[at])
            number = mix(number) | ~LARGEST_KEY
        keys[index] = np.int64(number)
    return keys


@kernel
def uniform_rows(keys: np.ndarray, columns: int, seed: int) -> np.ndarray:
    """A row of uniform numbers for each key."""
    rows = np.empty((len(keys), columns), np.float32)
    for row in range(len(keys)):
        stream = mix(mix(U64(seed)) ^ U64(keys[row]))
        for column in range(columns):
            rows[row, column] = unit(mix(stream + U64(column)))
    return rows


@kernel
def uniform_entries(
    offsets: np.ndarray, columns: np.ndarray, row_keys: np.ndarray, keys: np.ndarray, seed: int
) -> np.ndarray:
    """A uniform number for each entry, from the keys of its row and its column."""
    draws = np.empty(len(columns))
    for row in range(len(row_keys)):
        stream = mix(mix(~U64(seed)) ^ U64(row_keys[row]))
        for entry in range(offsets[row], offsets[row + 1]):
            draws[entry] = unit(mix(stream ^ mix(U64(keys[columns[entry]]))))
    return draws


@kernel
def summarise(offsets: np.ndarray, columns: np.ndarray, values: np.ndarray) -> tuple:
    """The sum, the sum of squares and a hash of a stripe's entries."""
    total, squares, digest = 0.0, 0.0, U64(0)
    bits = values.view(np.uint32)
    for row in range(len(offsets) - 1):
        salt = mix(U64(row))
        for entry in range(offsets[row], offsets[row + 1]):
            value = np.float64(values[entry])
            total += value
            squares += value * value
            digest += mix(salt ^ (U64(columns[entry]) << U64(32) | U64(bits[entry])))
    return total, squares, digest
