"""Arrays on their way to the library and back. Their types are never changed."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64
from math import prod
from typing import Any, Protocol, cast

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
_NUMBERS = int, float, complex, np.bool_, np.inexact, np.integer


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


def _to_integers(numbers: Any, given: Array, dtype: np.dtype[Any]) -> Array | None:
    """None unless `dtype` holds every number exactly."""
    if given.dtype.kind not in "biu":
        # NumPy's common type for floats and integers, or for int64 and uint64, is float64, which rounds. So this goes
        # back to the numbers themselves.
        items = np.array(numbers, object).ravel()
        try:
            whole = [int(item.real) for item in items]
            given = np.array(whole, np.int64 if min(whole, default=0) < 0 else np.uint64).reshape(given.shape)
        except (OverflowError, ValueError):
            return None
        if whole != items.tolist():
            return None
    converted = given.astype(dtype)
    return converted if np.array_equal(converted, given) else None


def _to_floats(given: Array, dtype: np.dtype[Any]) -> Array | None:
    """It may round. None if a number overflows, or loses its imaginary part."""
    if given.dtype.kind == "O":
        try:
            given = given.astype(complex if any(map(np.iscomplexobj, given.flat)) else float)
        except OverflowError:
            return None
    if given.dtype.kind == "c" and dtype.kind != "c":
        return None
    converted = given.astype(dtype)
    fits = all(np.array_equal(test(converted), test(given)) for test in (np.isfinite, np.isnan))
    if dtype not in _CODES:
        import ml_dtypes

        # The narrowest types have neither an infinity nor NaN, and turn an overflow into their largest value.
        limits = cast(Any, ml_dtypes.finfo)(dtype)
        overflow = float(limits.max) + float(limits.eps) * 2.0 ** (limits.maxexp - 2)
        fits = fits and not np.any(np.abs(given[np.isfinite(given)].astype(float)) > overflow)
    return converted if fits else None


def _from_numbers(numbers: Any, code: int) -> Array:
    given = np.asarray(numbers)
    dtype = numpy_dtype(code)
    # NumPy keeps an integer of more than 64 bits as an object.
    if given.dtype.kind not in "biufc" and not all(isinstance(item, _NUMBERS) for item in given.flat):
        raise TypeError(f"{numbers!r:.80} is not made of numbers")
    is_float = "float" in dtype.name or dtype.kind == "c"
    with np.errstate(all="ignore"):
        converted = _to_floats(given, dtype) if is_float else _to_integers(numbers, given, dtype)
    if converted is None:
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
