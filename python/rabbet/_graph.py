"""Graphs: networks described in code, with WebNN's operators."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t
from functools import cache, partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Protocol, TypedDict

from . import _abi
from ._abi import decode, encode, library
from ._calls import Handle, LockedResource, Path, call, check_keywords, items_of
from ._tensors import DTYPE_NAMES, TensorLike, dtype_code, tensor_struct
from .errors import InvalidArgumentError, TensorMismatchError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from typing_extensions import Unpack


class Operand:
    """A value in a graph."""

    def __init__(self, graph: Handle, pointer: Any) -> None:
        self._graph = graph
        self._pointer = pointer
        self.dtype = DTYPE_NAMES[pointer.contents.dtype]
        self.shape: tuple[int, ...] = tuple(pointer.contents.shape[: pointer.contents.rank])

    def __repr__(self) -> str:
        return f"<rabbet.Operand {self.dtype} {list(self.shape)}>"


class OperatorOptions(TypedDict, total=False):
    """All that any operator takes beside its operands. docs/graphs.md says where they differ from WebNN's."""

    label: str
    dtype: DTypeLike
    bias: Operand
    scale: Operand
    c: Operand
    recurrent_bias: Operand
    peephole_weight: Operand
    initial_hidden_state: Operand
    initial_cell_state: Operand
    axes: Sequence[int]
    new_shape: Sequence[int]
    permutation: Sequence[int]
    repetitions: Sequence[int]
    starts: Sequence[int]
    sizes: Sequence[int]
    splits: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    window_dimensions: Sequence[int]
    output_sizes: Sequence[int]
    padding: Sequence[int]
    output_padding: Sequence[int]
    beginning_padding: Sequence[int]
    ending_padding: Sequence[int]
    axis: int
    groups: int
    diagonal: int
    steps: int
    hidden_size: int
    split_count: int
    alpha: float
    beta: float
    epsilon: float
    min_value: float
    max_value: float
    value: float
    scales: Sequence[float]
    layout: str
    filter_layout: str
    mode: str
    direction: str
    output_shape_rounding: str
    activations: Sequence[str]
    keep_dimensions: bool
    exclusive: bool
    reversed: bool
    a_transpose: bool
    b_transpose: bool
    return_sequence: bool
    lower: bool
    reset_before: bool


class Operator(Protocol):
    def __call__(self, *operands: Operand, **options: Unpack[OperatorOptions]) -> Operand: ...


def _pointer_of(operand: Operand) -> Any:
    if not isinstance(operand, Operand):
        raise TypeError(f"a {type(operand).__name__} is no operand; Graph.constant makes one of an array")
    return operand._pointer


def _sizes(sizes: Sequence[int]) -> Any:
    return _abi.Sizes(items=_abi.array(c_int64, sizes), count=len(sizes))


def _number(value: Any) -> Any:
    if isinstance(value, Integral) and -(2**63) <= int(value) < 2**64:
        kind = _abi.NUMBER_SIGNED if int(value) < 2**63 else _abi.NUMBER_UNSIGNED
        return _abi.Number(kind=kind, integer=int(value) % 2**64)
    return _abi.Number(kind=_abi.NUMBER_REAL, real=value)


def _up_to(array_type: Any, values: Sequence[Any]) -> Any:
    if len(values) > array_type._length_:
        raise InvalidArgumentError(f"{values!r} has more than {array_type._length_} items")
    return array_type(*values)


# By the type of an option's field.
_CONVERTERS: dict[Any, Any] = {
    c_int: dtype_code,
    POINTER(_abi.Operand): _pointer_of,
    _abi.Sizes: _sizes,
    _abi.Number: _number,
    c_float * 2: partial(_up_to, c_float * 2),
    c_char_p * 3: lambda names: _up_to(c_char_p * 3, [encode(name) for name in names]),
}


def _options_struct(options: Mapping[str, Any]) -> Any:
    check_keywords(options, OperatorOptions)
    options = {name: value for name, value in options.items() if value is not None}
    converters = {name: _CONVERTERS.get(_abi.OperatorOptions._types[name], lambda same: same) for name in options}
    return _abi.OperatorOptions(**{name: converters[name](value) for name, value in options.items()})


@cache
def _operators() -> dict[str, bytes]:
    """WebNN's names by their snake case, in which "gatherND" is gather_nd and "isNaN" is is_nan."""
    names = items_of(library.rabbet_operator_name)
    return {re.sub("(?<![A-Z])([A-Z])", r"_\1", decode(name).replace("NaN", "Nan")).lower(): name for name in names}


class Graph(LockedResource):
    """Each WebNN operator is a method, in snake case: `graph.conv2d(x, weights, strides=(2, 2))`.

    A call that the library refuses raises, and so does every later one.
    """

    def __init__(self) -> None:
        super().__init__()
        handle = Handle(library.rabbet_graph_release)
        call(library.rabbet_graph_create, handle.out)
        self._handle = handle

    @contextmanager
    def _in_use(self) -> Iterator[Handle]:
        with self._lock:
            yield self._held()

    def _add(self, function: Any, *arguments: Any) -> Operand:
        with self._in_use() as graph:
            pointer = function(graph, *arguments)
            call(library.rabbet_graph_check, graph)
            return Operand(graph, pointer)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int]) -> Operand:
        return self._add(library.rabbet_graph_input, encode(name), dtype_code(dtype), _sizes(shape))

    def constant(self, value: TensorLike, dtype: DTypeLike | None = None) -> Operand:
        """Copies a tensor. Python's own numbers, and lists of them, need a `dtype`."""
        code = 0 if dtype is None else dtype_code(dtype)
        borrowed: list[object] = []
        tensor = tensor_struct(value, borrowed, code)
        if code and tensor.dtype != code:
            raise TensorMismatchError(f"the constant is {DTYPE_NAMES[tensor.dtype]}, not {DTYPE_NAMES[code]}")
        return self._add(library.rabbet_graph_constant, byref(tensor))

    def output(self, name: str, operand: Operand) -> None:
        with self._in_use() as graph:
            library.rabbet_graph_output(graph, encode(name), _pointer_of(operand))
            call(library.rabbet_graph_check, graph)

    def save(self, path: Path) -> None:
        """Writes an ONNX file."""
        with self._in_use() as graph:
            call(library.rabbet_graph_save, graph, encode(os.fsencode(path)))

    def _apply(self, name: bytes, /, *operands: Operand, **options: Any) -> Operand:
        pointers = _abi.array(POINTER(_abi.Operand), map(_pointer_of, operands))
        settings = _options_struct(options)
        return self._add(library.rabbet_graph_apply, name, pointers, c_size_t(len(operands)), byref(settings))

    def _results(self, first: Operand, count: int) -> list[Operand]:
        return [first, *(self._add(library.rabbet_graph_result, first._pointer, c_size_t(i)) for i in range(1, count))]

    # The four operators that have several results.

    def split(self, operand: Operand, **options: Unpack[OperatorOptions]) -> list[Operand]:
        first = self._apply(b"split", operand, **options)
        return self._results(first, options.get("split_count") or len(options["splits"]))

    def gru(self, *operands: Operand, **options: Unpack[OperatorOptions]) -> list[Operand]:
        return self._results(self._apply(b"gru", *operands, **options), 2 if options.get("return_sequence") else 1)

    def lstm(self, *operands: Operand, **options: Unpack[OperatorOptions]) -> list[Operand]:
        return self._results(self._apply(b"lstm", *operands, **options), 3 if options.get("return_sequence") else 2)

    def lstm_cell(self, *operands: Operand, **options: Unpack[OperatorOptions]) -> list[Operand]:
        return self._results(self._apply(b"lstmCell", *operands, **options), 2)

    def __getattr__(self, name: str) -> Operator:
        if name not in _operators():
            raise AttributeError(f"a graph has no operator or attribute {name!r}", name=name, obj=self)
        return partial(self._apply, _operators()[name])

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_operators()})
