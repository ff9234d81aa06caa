"""Sessions: runs of one model, with their state and their adapter."""

from __future__ import annotations

import os

# `signal` wraps each answer in an enumeration, which takes as long as a small run.
from _signal import SIGINT, default_int_handler, getsignal
from collections.abc import Iterable, Mapping
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from threading import get_ident, main_thread
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from . import _abi, _native
from ._abi import decode, encode, library
from ._adapter import Adapter
from ._calls import Handle, LockedResource, bytes_from, call, error_for, items_of, pass_on_logs
from ._descriptions import Entry, ModelInfo, Port
from ._tensors import (
    DTYPE_CODES,
    DTYPE_NAMES,
    FLOAT32,
    MAKERS,
    NUMPY_DTYPES,
    Array,
    Lent,
    Tensor,
    TensorLike,
    lend,
    lend_for_writing,
    tensor_struct,
)
from .errors import InvalidArgumentError, NotFoundError, TensorMismatchError

State = bool | Mapping[str, str]

_main_thread = main_thread().ident


def _become_main_thread() -> None:
    global _main_thread
    _main_thread = get_ident()


os.register_at_fork(after_in_child=_become_main_thread)


def state_struct(state: State, max_length: int | None) -> Any:
    """None for no state."""
    if state is False or state is None:
        if max_length is not None:
            raise InvalidArgumentError("max_length is for a session that keeps state")
        return None
    pairs = [] if state is True else [_abi.StatePair(output=output, input=name) for output, name in state.items()]
    return _abi.StateOptions(
        no_find=state is not True, pairs=_abi.array(_abi.StatePair, pairs), pair_count=len(pairs), max_length=max_length
    )


def _stands_for_reals(port: Port) -> bool:
    return port.dtype in ("float16", "bfloat16") or (port.dtype in ("int8", "uint8") and bool(port.scales))


class _Names(dict[str, Any]):
    """Something for each input or each output."""

    def __init__(self, role: str, items: Mapping[str, Any]) -> None:
        super().__init__(items)
        self._role = role

    def __missing__(self, name: str) -> None:
        raise NotFoundError(f"the model has no {self._role} {name!r}; it has {', '.join(self)}")


class Shared:
    """What a model's sessions need of it. It outlasts the model's closing."""

    def __init__(self, handle: Handle, entries: dict[str, Entry], info: ModelInfo) -> None:
        self.handle = handle
        self.entries = entries
        self.info = info
        self._fitted: WeakKeyDictionary[Adapter, Handle] = WeakKeyDictionary()

    def fit(self, adapter: Adapter) -> Handle:
        if not isinstance(adapter, Adapter):
            raise TypeError(f"a {type(adapter).__name__} is not a rabbet.Adapter")
        fitted = self._fitted.get(adapter)
        if fitted is None:
            fitted = Handle(library.rabbet_fitted_adapter_release)
            call(library.rabbet_model_fit_adapter, self.handle, adapter._held(), fitted.out)
            self._fitted[adapter] = fitted
        return fitted


class Session(LockedResource):
    """Made by Model.session. Threads that share a session take turns."""

    _log_level: int | None = None

    def __init__(self, shared: Shared, state: State, max_length: int | None, float32: bool) -> None:
        super().__init__()
        handle = Handle(library.rabbet_session_release)
        call(library.rabbet_session_create, shared.handle, handle.out)
        if options := state_struct(state, max_length):
            call(library.rabbet_session_keep_state, handle, byref(options))
        self._shared: Shared | None = shared
        self._float32 = float32
        self._handle = handle
        self._learn_ports(shared.entries[shared.info.entry])

    def _learn_ports(self, entry: Entry) -> None:
        handle = self._held()
        pairs = (pair.contents for pair in items_of(library.rabbet_session_state_pair, handle))
        self._pairs = {decode(pair.output): decode(pair.input) for pair in pairs}
        self._inputs = _Names("input", entry.inputs)
        self._outputs = _Names("output", entry.outputs)
        self._usual_outputs = [name for name in entry.outputs if name not in self._pairs]
        reals = [name for name in self._usual_outputs if self._float32 and _stands_for_reals(entry.outputs[name])]
        self._as_float32: list[Any] = [(name.encode(), (FLOAT32, (), None)) for name in reals]
        # Unbinding state would clear it, so a run never binds any.
        state = set(self._pairs.values())
        codes = {name: DTYPE_CODES[port.dtype or ""] for name, port in entry.inputs.items() if name not in state}
        inputs = {name: (name.encode(), code, np.ndarray, NUMPY_DTYPES.get(code)) for name, code in codes.items()}
        outputs = _Names("output", {name: name.encode() for name in entry.outputs})
        self._plan: Any = handle.address, inputs, outputs, MAKERS, handle

    def _check_dtype(self, role: str, port: Port, code: int) -> None:
        convertible = code == FLOAT32 and _stands_for_reals(port)
        if port.dtype not in (DTYPE_NAMES[code], None) and not (convertible and self._float32):
            hint = "; a session with float32=True converts it" if convertible else ""
            message = f"{role} '{port.name}' is {DTYPE_NAMES[code]}, but the model expects {port.dtype}{hint}"
            raise TensorMismatchError(message)

    def _lend_input(self, name: str, value: TensorLike) -> Lent:
        port = self._inputs[name]
        if name in self._pairs.values():
            raise InvalidArgumentError(f"input '{name}' is state; give it to set_state")
        lent = lend(value, FLOAT32 if self._float32 and _stands_for_reals(port) else DTYPE_CODES[port.dtype])
        # The library takes pixels, or says how it would.
        if DTYPE_NAMES[lent[0]] != "uint8" or len(lent[1]) != 4:
            self._check_dtype("input", port, lent[0])
        return lent

    def _lend_output(self, name: str, tensor: Tensor) -> Lent:
        lent = lend_for_writing(name, tensor)
        self._check_dtype("output", self._outputs[name], lent[0])
        return lent

    def _run(self, inputs: Any, outputs: Iterable[str], targets: list[Any]) -> list[Array]:
        """The path of every run, so it calls no other Python. The caller has the session to itself."""
        plan = self._plan
        if plan is None:
            raise InvalidArgumentError(f"the session {self._why_closed}")
        if type(inputs) is not dict:
            inputs = {**inputs}
        # A handler of the program's own may want the run to finish.
        interruptible = get_ident() == _main_thread and getsignal(SIGINT) is default_int_handler
        try:
            return _native.run(self, plan, inputs, targets, outputs, interruptible)
        except _native.Failure as failure:
            raise error_for(*failure.args) from None
        finally:
            if logs := _native.take_logs():
                pass_on_logs(logs, self._log_level)

    def _run_by_name(
        self, inputs: Mapping[str, Any], outputs: Iterable[str] | None, into: Mapping[str, Tensor] | None = None
    ) -> dict[str, Array]:
        names, targets = self._usual_outputs, self._as_float32
        if outputs is not None:
            if isinstance(outputs, str):
                raise TypeError("outputs is a list of names")
            names = [*dict.fromkeys(outputs)]
        if into:
            names = [name for name in names if name not in into]
            targets = targets + [(encode(name), self._lend_output(name, tensor)) for name, tensor in into.items()]
        return dict(zip(names, self._run(inputs, names, targets)))  # noqa: B905 (a keyword makes zip slow)

    def run(
        self,
        inputs: Mapping[str, TensorLike],
        outputs: Iterable[str] | None = None,
        *,
        into: Mapping[str, Tensor] | None = None,
    ) -> dict[str, Array]:
        """Returns `outputs`, by default all that are not state, less those written `into` the caller's own tensors."""
        with self._lock:
            # The usual case goes without a call, which pays for the lock.
            if outputs is None and into is None:
                names = self._usual_outputs
                return dict(zip(names, self._run(inputs, names, self._as_float32)))  # noqa: B905
            return self._run_by_name(inputs, outputs, into)

    def _call(self, function: Any, *arguments: Any) -> None:
        with self._lock:
            call(function, self._held(), *arguments)

    def _model(self) -> Shared:
        shared = self._shared
        if shared is None:
            raise InvalidArgumentError(f"the session {self._why_closed}")
        return shared

    def cancel(self) -> None:
        """From any thread. The run in progress, if there is one, raises CancelledError."""
        if handle := self._handle:
            library.rabbet_session_cancel(handle)

    def set_entry(self, name: str) -> None:
        """Turns to another of the model's entries. The state and the adapter stay."""
        with self._lock:
            self._call(library.rabbet_session_set_entry, encode(name))
            self._learn_ports(self._model().entries[name])

    def set_adapter(self, adapter: Adapter | None, scale: float = 1, *, keep_state: bool = False) -> None:
        """Applies it from the next run on; None takes it off. In mid-sequence, reset first or say `keep_state`."""
        fitted = None if adapter is None else self._model().fit(adapter)
        keeping = library.rabbet_session_set_adapter_keeping_state
        self._call(keeping if keep_state else library.rabbet_session_set_adapter, fitted, c_float(scale))

    @property
    def state_pairs(self) -> dict[str, str]:
        """Each output that the session feeds back, and its input."""
        return dict(self._pairs)

    @property
    def position(self) -> int:
        """The tokens that a decoder has taken; 0 for any other model."""
        with self._lock:
            return int(library.rabbet_session_position(self._held()))

    def set_state(self, name: str, value: TensorLike) -> None:
        """Copies `value` in as the state of that input."""
        with self._lock:
            port = self._inputs[name]
            if name not in self._pairs.values():
                raise InvalidArgumentError(f"input '{name}' is not state")
            borrowed: list[object] = []
            tensor = tensor_struct(value, borrowed, DTYPE_CODES[port.dtype])
            self._check_dtype("input", port, tensor.dtype)
            self._call(library.rabbet_session_set_input, encode(name), byref(tensor))

    def reset(self) -> None:
        """Takes the state back to the start."""
        self._call(library.rabbet_session_reset)

    def rewind(self, position: int) -> None:
        """Takes a decoder back to an earlier position."""
        self._call(library.rabbet_session_rewind, c_uint64(_abi.exact(c_uint64, "position", position)))

    def save_state(self) -> bytes:
        with self._lock:
            return bytes_from(library.rabbet_session_save_state, self._held())

    def restore_state(self, saved: bytes | bytearray | memoryview) -> None:
        """Takes what a session with the same pairs and adapter saved, of the same model, on any backend."""
        memory = np.frombuffer(saved, np.uint8)
        self._call(library.rabbet_session_restore_state, c_void_p(memory.ctypes.data), c_size_t(memory.nbytes))

    def trim(self) -> None:
        """Frees as much scratch memory as the vendor lets go of."""
        self._call(library.rabbet_session_trim)

    def close(self) -> None:
        """Waits for a run in progress. Results stay valid."""
        with self._lock:
            self._handle = self._shared = self._plan = None
