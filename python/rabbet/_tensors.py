"""Arrays on their way to the library and back. Their types are never changed."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64
from math import prod
from typing import Any, Protocol

import numpy as np

from . import _abi
from ._abi import decode, library
from .errors import TensorMismatchError, UnsupportedError

Array = np.ndarray[Any, np.dtype[Any]]


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Tensor = Array | np.generic | SupportsDLPack
# Python's own numbers have no width, so they take that of the input.
TensorLike = Tensor | Sequence[Any] | float

# A code, a shape and the elements.
Lent = tuple[int, tuple[int, ...], Array]

FLOAT32 = 1
DTYPE_NAMES = {code: decode(library.rabbet_dtype_name(code)) for code in range(64) if library.rabbet_dtype_bits(code)}
DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}
# For the types that NumPy has itself. The others are ml_dtypes', and may need packing.
NUMPY_DTYPES = {code: np.dtype(name) for code, name in DTYPE_NAMES.items() if name == "bool" or name in vars(np)}
_CODES = {dtype: code for code, dtype in NUMPY_DTYPES.items()}


def dtype_code(dtype: Any) -> int:
    """`dtype` is one of NumPy's, or a name."""
    if isinstance(dtype, str) and dtype in DTYPE_CODES:
        return DTYPE_CODES[dtype]
    found = np.dtype(dtype)
    if found.name not in DTYPE_CODES or not found.isnative:
        raise UnsupportedError(f"rabbet has no tensors of {found}")
    return DTYPE_CODES[found.name]


def numpy_dtype(code: int) -> np.dtype[Any]:
    if code in NUMPY_DTYPES:
        return NUMPY_DTYPES[code]
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError(f"NumPy has {DTYPE_NAMES[code]} only with the package ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, DTYPE_NAMES[code]))
    return dtype


def view(tensor: Any) -> Array:
    """The same memory."""
    if isinstance(tensor, np.ndarray | np.generic):
        return np.asarray(tensor)
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"a {type(tensor).__name__} has no dtype; give a NumPy array or a DLPack tensor")
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError) as error:
        raise UnsupportedError(f"NumPy cannot view this {type(tensor).__name__}: {error}") from error


def _from_numbers(numbers: Any, code: int) -> Array:
    given = np.asarray(numbers)
    dtype = numpy_dtype(code)
    if given.dtype.kind not in "biufc":
        raise TypeError(f"{numbers!r:.80} is not made of numbers")
    with np.errstate(all="ignore"):
        converted = (given if dtype.kind == "c" else given.real).astype(dtype)
    if "float" in dtype.name or dtype.kind == "c":
        # It may round, but may not overflow or lose an imaginary part.
        same_kind = dtype.kind == "c" or given.dtype.kind != "c"
        fits = same_kind and np.array_equal(np.isfinite(converted), np.isfinite(given))
    else:
        fits = np.array_equal(converted, given)
    if not fits:
        raise TensorMismatchError(f"{dtype} cannot hold {numbers!r:.80}")
    return converted


def _pack(values: Array, bits: int) -> Array:
    each = np.unpackbits(values.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
    return np.packbits(each, bitorder="little")


def _unpack(buffer: Any, count: int, bits: int) -> Array:
    each = np.unpackbits(np.frombuffer(buffer, np.uint8), count=count * bits, bitorder="little")
    return np.packbits(each.reshape(count, bits), axis=1, bitorder="little")


def lend(value: Any, code_for_numbers: int = 0) -> Lent:
    """The dtype, shape and memory of a tensor. It is copied only if it is strided, unaligned or narrower than bytes."""
    if type(value) is not np.ndarray:
        is_numbers = code_for_numbers and type(value) in (list, tuple, bool, int, float)
        value = _from_numbers(value, code_for_numbers) if is_numbers else view(value)
    if not (value.flags.c_contiguous and value.flags.aligned):
        value = value.copy()
    code = _CODES.get(value.dtype)
    if code:
        return code, value.shape, value
    code = dtype_code(value.dtype)
    bits = library.rabbet_dtype_bits(code)
    return code, value.shape, _pack(value, bits) if bits < 8 else value


def lend_for_writing(name: str, tensor: Any) -> Lent:
    array = view(tensor)
    code, shape, memory = lend(array)
    # The view of one of NumPy's scalars is a copy.
    if isinstance(tensor, np.generic) or memory is not array or not array.flags.writeable:
        raise TensorMismatchError(f"'{name}' is written in place, so it must be writable, contiguous and aligned")
    return code, shape, memory


def _make_foreign_array(shape: tuple[int, ...], code: int, buffer: Any) -> Array:
    bits = library.rabbet_dtype_bits(code)
    return np.ndarray(shape, numpy_dtype(code), _unpack(buffer, prod(shape), bits) if bits < 8 else buffer)


# See _native.run.
MAKERS: list[tuple[Any, Any]] = [
    (np.ndarray, NUMPY_DTYPES[code]) if code in NUMPY_DTYPES else (_make_foreign_array, code)
    for code in range(max(DTYPE_NAMES) + 1)
]


def tensor_struct(value: Any, borrowed: list[object], code_for_numbers: int = 0) -> Any:
    """Adds to `borrowed` what must outlive the struct."""
    code, shape, memory = lend(value, code_for_numbers)
    borrowed.append(memory)
    return _abi.Tensor(
        dtype=code, data=memory.ctypes.data, byte_size=memory.nbytes, rank=len(shape), shape=_abi.array(c_int64, shape)
    )
