"""ONNX Runtime's OrtValue and IOBinding, for tensors of numbers on the CPU. Neither copies."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ._ort_errors import both
from ._ort_package import STATE, Forwarding, forwarded, real, to_real
from ._tensors import DTYPE_NAMES, NUMPY_DTYPES, Array, dtype_code, numpy_dtype
from .errors import Error, InvalidArgumentError, NotFoundError, TensorMismatchError

if TYPE_CHECKING:
    from ._ort_session import InferenceSession
    from ._session import Session

_ONNX_TYPES = {"float32": "float", "float64": "double", "float8_e8m0fnu": "float8e8m0", "float4_e2m1fn": "float4e2m1"}
_DLPACK_CPU = 1


def type_name(dtype: str | None) -> str:
    """As ONNX Runtime spells a tensor of one of rabbet's types."""
    dtype = dtype or "undefined"
    return f"tensor({_ONNX_TYPES.get(dtype, dtype.replace('_', ''))})"


def _plain_dtype(element_type: Any) -> np.dtype[Any] | None:
    """For one of NumPy's types or ONNX's number for it. None unless it is a number that NumPy itself has."""
    dtype = NUMPY_DTYPES.get(element_type) if isinstance(element_type, int) else np.dtype(element_type)
    return dtype if dtype is not None and dtype in NUMPY_DTYPES.values() else None


class OrtValue(metaclass=Forwarding):
    """The constructors give the real package's own value for another device or type."""

    def __new__(cls, array: Any, *more: Any) -> Any:
        return super().__new__(cls) if isinstance(array, np.ndarray) else real().OrtValue(array, *more)

    def __init__(self, array: Array) -> None:
        self._array = array.view()
        self._twin: Any = None

    @classmethod
    def ortvalue_from_numpy(cls, array: Array, /, device_type: str = "cpu", *more: Any, **named: Any) -> Any:
        if device_type.lower() != "cpu" or not isinstance(array, np.ndarray) or _plain_dtype(array.dtype) is None:
            return real().OrtValue.ortvalue_from_numpy(array, device_type, *more, **named)
        return cls(np.asarray(array, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", *more: Any, **named: Any
    ) -> Any:
        dtype = _plain_dtype(element_type)
        if device_type.lower() != "cpu" or dtype is None or named.get("memory_info"):
            return real().OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type, *more, **named)
        return cls(np.zeros(shape, dtype))

    def _to_real(self) -> Any:
        """It shares the memory."""
        if self._twin is None and _plain_dtype(self._array.dtype) is None:
            self._twin = real().OrtValue.ortvalue_from_numpy_with_onnx_type(self._array, self.element_type())
        elif self._twin is None:
            self._twin = real().OrtValue.ortvalue_from_numpy(self._array)
        return self._twin

    def __getattr__(self, name: str) -> Any:
        # The package's own code reads private attributes too, when it is handed one of these.
        if name.startswith("__") or name in ("_array", "_twin"):
            raise AttributeError(name)
        return forwarded(self._to_real(), name)

    def numpy(self) -> Array:
        return self._array.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return (
            self._array.__dlpack__(**options)
            if _plain_dtype(self._array.dtype) is not None
            else self._to_real().__dlpack__()
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return dtype_code(self._array.dtype)

    def data_type(self) -> str:
        return type_name(DTYPE_NAMES[self.element_type()])

    def data_ptr(self) -> int:
        return int(self._array.ctypes.data)

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def update_inplace(self, data: Array | OrtValue) -> None:
        source = array_of(data)
        if not isinstance(source, np.ndarray):
            raise TypeError("data must be a numpy.ndarray or an OrtValue.")
        if (source.size, source.dtype) != (self._array.size, self._array.dtype):
            message = f"the value holds {self._array.size} of {self._array.dtype}, not {source.size} of {source.dtype}"
            raise both(RuntimeError, TensorMismatchError, message)
        self._array[...] = source.reshape(self._array.shape)


def _array_at(address: int, code: int, shape: Sequence[int]) -> Array:
    dtype = numpy_dtype(code)
    size = prod(shape) * dtype.itemsize
    if size and not address:
        raise both(RuntimeError, InvalidArgumentError, "the pointer to a bound buffer is null")
    return np.ndarray(tuple(shape), dtype, memoryview((ctypes.c_char * size).from_address(address)) if size else None)


class _View(np.ndarray[Any, Any]):
    """Keeps alive the value whose memory it is."""

    owner: object


def array_of(value: Any) -> Any:
    """The memory of a value, which may be the real package's. Anything else stays as it is."""
    if type(value) is OrtValue:
        return value._array
    if isinstance(value, np.ndarray) or not isinstance(value, OrtValue):
        return value
    view = _array_at(value.data_ptr(), value.element_type(), value.shape()).view(_View)
    view.owner = value
    return view


def _at_pointer(device_type: str, element_type: Any, shape: Sequence[int], address: int) -> Array:
    if device_type.lower() != "cpu":
        raise both(RuntimeError, InvalidArgumentError, f"the session is on the CPU, and cannot bind to {device_type}")
    return _array_at(address, element_type if isinstance(element_type, int) else dtype_code(element_type), shape)


class IOBinding(metaclass=Forwarding):
    """For a session that is on the real package, or on another device, this makes that package's own binding."""

    def __new__(cls, session: InferenceSession) -> Any:
        package_session = session._session_for_binding()
        return super().__new__(cls) if package_session is None else package_session.io_binding()

    def __init__(self, session: InferenceSession) -> None:
        self._owner = session
        self._inputs: dict[str, Any] = {}
        # None for one that a run allocates.
        self._outputs: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}
        self._outputs_overlap = False

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = array_of(ortvalue)

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        self._inputs[name] = _at_pointer(device_type, element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise ValueError("a bound buffer needs its `element_type` and its `shape`")
        else:
            self._outputs[name] = OrtValue(_at_pointer(device_type, element_type, shape, buffer_ptr))
        self._results.pop(name, None)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        try:
            return [value or self._results[name] for name, value in self._outputs.items()]
        except KeyError as missing:
            raise both(RuntimeError, NotFoundError, f"no run has given the output {missing} yet") from None

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [np.array(array_of(value)) for value in self.get_outputs()]

    def get_outputs_as_ortvaluevector(self) -> Any:
        """They are copies, since the vector can keep no memory of rabbet's alive."""
        vector = real(STATE).OrtValueVector()
        for value in self.get_outputs():
            copy = real().OrtValue.ortvalue_from_shape_and_type(value.shape(), value.element_type())
            array_of(copy)[...] = array_of(value)
            vector.push_back(copy._get_c_value())
        return vector

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._outputs, self._results = {}, {}

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _to_real(self) -> Any:
        """A binding of the same memory, for the owner's session on the real package."""
        twin = self._owner._to_real().io_binding()
        for name, array in self._inputs.items():
            twin.bind_cpu_input(name, array)
        for name, value in self._outputs.items():
            if bound := value or self._results.get(name):
                twin.bind_ortvalue_output(name, to_real(bound))
            else:
                twin.bind_output(name)
        return twin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return forwarded(self._to_real(), name)

    def _run_on_package(self, session: Any, run_options: Any) -> None:
        self._results = {}
        twin = self._to_real()
        session.run_with_iobinding(twin, run_options)
        self._results = dict(zip(self._outputs, twin.get_outputs(), strict=True))

    def _run_on(self, session: Session) -> None:
        if not self._outputs:
            raise InvalidArgumentError("At least one output should be requested.")
        bound = {name: array_of(value) for name, value in self._outputs.items() if value is not None}
        try:
            results = session._run_by_name(self._inputs, self._outputs, None if self._outputs_overlap else bound)
        except Error as error:
            # ONNX Runtime lets a cache be both an input and an output, where rabbet's sessions keep state instead.
            if self._outputs_overlap or "overlaps" not in str(error):
                raise
            self._outputs_overlap = True
            return self._run_on(session)
        for name in bound.keys() & results.keys():
            OrtValue(bound[name]).update_inplace(results.pop(name))
        self._results = {name: OrtValue(array) for name, array in results.items()}
