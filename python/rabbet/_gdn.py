"""The Gated DeltaNet kernel."""

from __future__ import annotations

import os
from ctypes import byref, c_size_t, c_void_p
from functools import cache

import numpy as np

from . import _abi
from ._abi import library
from ._calls import call
from ._tensors import DTYPE_NAMES, FLOAT32, Array, Lent, Tensor, lend, lend_for_writing
from .errors import InvalidArgumentError, OutOfMemoryError, TensorMismatchError

_MOST_THREADS = 1024


@cache
def _pool(threads: int, process: int) -> c_void_p:
    """It lasts as long as the process, and a forked child needs its own. Calls that share one take turns."""
    pool = library.pthreadpool_create(c_size_t(threads))
    if not pool:
        raise OutOfMemoryError(f"cannot start {threads} threads")
    return c_void_p(pool)


def _floats(name: str, lent: Lent, *shapes: tuple[int | str, ...]) -> Array:
    """Checks the type, and that the shape is one of `shapes`, in which a word stands for any size."""
    code, shape, memory = lent
    for wanted in shapes:
        sizes_fit = all(isinstance(one, str) or one == other for one, other in zip(wanted, shape, strict=False))
        if code == FLOAT32 and len(wanted) == len(shape) and sizes_fit:
            return memory
    expected = " or ".join(f"float32 [{', '.join(map(str, wanted))}]" for wanted in shapes)
    raise TensorMismatchError(f"{name} is {DTYPE_NAMES[code]} {list(shape)}; it must be {expected}")


def gdn(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    decay: Tensor,
    beta: Tensor,
    state: Tensor,
    *,
    scale: float | None = None,
    normalize: bool = False,
    epsilon: float = 0,
    threads: int = 1,
) -> Array:
    """Runs the layer over some tokens, updates `state` in place, and returns the output. All are float32.

        query, key  [batch, tokens, their own heads, key_size]
        value       [batch, tokens, heads, value_size]
        decay       [batch, tokens, heads], or with key_size added; logarithms, at most 0
        beta        [batch, tokens, heads]
        state       [batch, heads, key_size, value_size]

    `scale` is 1 / sqrt(key_size) by default. `normalize` divides each head of the query and the key by the square root
    of its sum of squares plus `epsilon`.
    """
    if not 1 <= threads <= _MOST_THREADS:
        raise InvalidArgumentError(f"threads is {threads}; it must be from 1 to {_MOST_THREADS}")
    if scale == 0:
        raise InvalidArgumentError("scale cannot be 0")
    state = _floats("state", lend_for_writing("state", state), ("batch", "heads", "key_size", "value_size"))
    batch, heads, key_size, value_size = state.shape
    value = _floats("value", lend(value), (batch, "tokens", heads, value_size))
    tokens = value.shape[1]
    query = _floats("query", lend(query), (batch, tokens, "heads", key_size))
    key = _floats("key", lend(key), (batch, tokens, "heads", key_size))
    decay = _floats("decay", lend(decay), (batch, tokens, heads), (batch, tokens, heads, key_size))
    beta = _floats("beta", lend(beta), (batch, tokens, heads))
    # The library would take 0 for its default, and read heads that are not there.
    if not query.shape[2] or not key.shape[2]:
        raise TensorMismatchError("the query and the key need at least one head")
    output = np.empty((batch, tokens, max(query.shape[2], heads), value_size), np.float32)
    arrays = {"query": query, "key": key, "value": value, "decay": decay, "beta": beta, "state": state}
    arguments = _abi.GdnCall(
        **{name: array.ctypes.data for name, array in arrays.items()},
        output=output.ctypes.data,
        batch=batch,
        tokens=tokens,
        value_heads=heads,
        key_heads=key.shape[2],
        query_heads=query.shape[2],
        key_size=key_size,
        value_size=value_size,
        decay_per_channel=decay.ndim == 4,
        normalize=normalize,
        epsilon=epsilon,
        scale=scale,
    )
    call(library.rabbet_gdn_run, byref(arguments), _pool(threads, os.getpid()) if threads > 1 else None)
    return output
