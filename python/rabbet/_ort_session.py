"""ONNX Runtime's InferenceSession. It runs on a rabbet model where it can, and otherwise on the real package."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from . import _ort_package, errors
from ._abi import library
from ._adapter import Adapter
from ._calls import LOG_INFO, Path, absolute, log
from ._context import default_context
from ._descriptions import Port
from ._model import Model
from ._ort_errors import both, for_failed_run, with_status
from ._ort_options import RunOptions, SessionOptions, log_level_for, logging_at
from ._ort_package import Forwarding, StandIn, forwarded, is_ours, real, to_real
from ._ort_values import IOBinding, OrtValue, array_of, type_name
from ._session import Session
from ._tensors import DTYPE_CODES, NUMPY_DTYPES, Array

_CPU = "CPUExecutionProvider"
# The CPU package lists it, but it takes only operators of its own.
_AZURE = "AzureExecutionProvider"
_NO_VERSION = 2**63 - 1
# After one of these, loading the model outside the sandbox would be no way out.
_FINAL_ERRORS = errors.CompileCrashedError, errors.TimedOutError, errors.OutOfMemoryError, errors.CancelledError
# Private attributes that packages read, and the methods that give the same.
_GETTERS = {"_inputs_meta": "get_inputs", "_outputs_meta": "get_outputs", "_model_meta": "get_modelmeta"}
Provider = str | tuple[str, Mapping[str, Any]]
Result = TypeVar("Result")

# Calls of the module that only the real package's sessions can feel.
calls_for_the_package: list[str] = []


@dataclass(frozen=True)
class NodeArg(metaclass=StandIn):
    name: str
    type: str
    shape: list[int | str | None]

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True)
class ModelMetadata(metaclass=StandIn):
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    """Those that have a device that works, with the CPU's last."""
    devices = default_context()._probe("onnxruntime").devices
    return [*(name for name in devices if name.endswith("ExecutionProvider") and name != _CPU), _CPU]


def _pair_up(providers: Sequence[Provider], options: Sequence[Mapping[str, Any]] | None) -> dict[str, dict[str, str]]:
    if (
        not isinstance(providers, Sequence)
        or isinstance(options, Mapping)
        or (options and len(options) != len(providers))
    ):
        raise errors.InvalidArgumentError("providers is a list, and provider_options has an item for each of them")
    paired: dict[str, dict[str, str]] = {}
    for index, provider in enumerate(providers):
        if not isinstance(provider, str) and (options or not isinstance(provider, tuple) or len(provider) != 2):
            raise errors.InvalidArgumentError("a provider is a name, or without provider_options, (name, options)")
        name, own = (provider, options[index] if options else {}) if isinstance(provider, str) else provider
        if not isinstance(own, Mapping):
            raise errors.InvalidArgumentError(f"the options of {name} are not a dict")
        if name in paired:
            warnings.warn(f"Duplicate provider '{name}' encountered, ignoring.", stacklevel=4)
        paired.setdefault(name, {str(key): str(value) for key, value in own.items()})
    return paired


def _keep_available(asked: dict[str, dict[str, str]]) -> dict[str, dict[str, str]] | None:
    """With the CPU's among them. None if one is the real package's alone, as a library that was registered there is."""
    # Looking for devices loads their drivers, which a session on the CPU can do without.
    available = [_AZURE, _CPU] if asked.keys() <= {_AZURE, _CPU} else [_AZURE, *get_available_providers()]
    missing = [name for name in asked if name not in available]
    if missing and _ort_package.is_loaded() and set(missing) & set(real().get_available_providers()):
        return None
    for name in missing:
        message = f"Specified provider '{name}' is not in available provider names. There is {', '.join(available[1:])}"
        warnings.warn(message, stacklevel=4)
    return {name: options for name, options in asked.items() if name in available} | {_CPU: asked.get(_CPU, {})}


def _mismatch_words(port: Port, value: Any) -> str:
    """How ONNX Runtime starts its message about an input that does not fit. "" if it fits."""
    if not isinstance(value, np.ndarray):
        return ""
    if value.dtype.name != port.dtype:
        given = type_name("string" if value.dtype.kind in "OSU" else value.dtype.name)
        return f"Unexpected input data type. Actual: ({given}) , expected: ({type_name(port.dtype)})"
    if port.shape and value.ndim != len(port.shape):
        return f"Invalid rank for input: {port.name} Got: {value.ndim} Expected: {len(port.shape)}"
    pairs = enumerate(zip(value.shape, port.shape or (), strict=False))
    wrong = [
        f" index: {axis} Got: {got} Expected: {size}\n"
        for axis, (got, size) in pairs
        if type(size) is int and size != got
    ]
    return f"Got invalid dimensions for input: {port.name} for the following indices\n{''.join(wrong)}" if wrong else ""


def _is_packed(port: Port) -> bool:
    return bool(port.dtype) and library.rabbet_dtype_bits(DTYPE_CODES[port.dtype or ""]) < 8


def _stamp_of(source: str | bytes | None) -> tuple[int, ...] | None:
    try:
        found = os.stat(source) if isinstance(source, str) else None
    except OSError:
        return None
    return (found.st_ino, found.st_size, found.st_mtime_ns) if found else None


def _as_arrays(model: Model, feed: Mapping[str, Any]) -> dict[str, Any]:
    """As ONNX Runtime reads a feed: it casts lists, and passes over a None that the model has no input for."""
    arrays = {name: array_of(value) for name, value in feed.items() if value is not None or name in model.inputs}
    for name, value in arrays.items():
        if type(value) is list and name in model.inputs and DTYPE_CODES[model.inputs[name].dtype or ""] in NUMPY_DTYPES:
            arrays[name] = np.array(value, model.inputs[name].dtype)
    return arrays


def _check_complete(model: Model, feed: Mapping[str, Any]) -> None:
    if missing := [name for name in model.inputs if name not in feed]:
        message = f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
        raise errors.TensorMismatchError(message) from None


def _as_the_vendor_says(error: errors.Error, model: Model, names: Sequence[str], feed: Mapping[str, Any]) -> Exception:
    words = [_mismatch_words(model.inputs[name], value) for name, value in feed.items() if name in model.inputs]
    words += [f"Invalid output name:{name}" for name in names if name not in model.outputs]
    first = next(filter(None, words), "")
    return with_status("InvalidArgument", error, first) if first else for_failed_run(error)


class InferenceSession(metaclass=Forwarding):
    """As ONNX Runtime's, with rabbet's cache, check and kernels. `lora` adds an adapter.

    `runs_on` is "rabbet" or "onnxruntime". For the first, `model` is the rabbet.Model. Subclasses may use those names
    for their own ends, as they may any other that ONNX Runtime's class leaves free.
    """

    __model: Model | None = None
    __package: Any = None

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        lora: Adapter | Path | None = None,
        **others: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes | bytearray | memoryview):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        if sess_options is not None and not isinstance(sess_options, SessionOptions):
            raise TypeError("sess_options must be a SessionOptions")
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._model_bytes = None if isinstance(path_or_bytes, str | os.PathLike) else bytes(path_or_bytes)
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        self.__source = self._model_bytes if self._model_path is None else absolute(self._model_path)
        # The real package may open the model later, and must then find the options and the file as they are now.
        self.__options = self._sess_options._copy() if is_ours(self._sess_options) else self._sess_options
        self.__stamp = _stamp_of(self.__source)
        self.__lora = lora
        self.__others = others
        self.__open(providers, provider_options)

    def __obstacle(self) -> str:
        """What only the real package can do for this session, or ""."""
        options = self.__options
        if not is_ours(options):
            return "that package's own SessionOptions"
        found = [name for name, value in self.__others.items() if value and name != "enable_fallback"]
        found += [name for name in ["ORT_LOAD_CONFIG_FROM_MODEL"] if os.environ.get(name) == "1"]
        return options._obstacle() or next(iter(found + calls_for_the_package), "")

    def __open(self, providers: Sequence[Provider] | None, options: Sequence[Mapping[str, Any]] | None) -> None:
        try:
            self.__asked = _pair_up([providers] if isinstance(providers, str) else providers or [], options or None)
        except errors.InvalidArgumentError as error:
            if not int(self.__others.get("enable_fallback", 1)):
                raise
            warnings.warn(f"{error}; the CPU is used", stacklevel=3)
            self.__asked = {}
        self.__package = None
        obstacle = self.__obstacle()
        kept = None if obstacle else _keep_available(self.__asked)
        if kept is None:
            self.__move_to_package(f"it has {obstacle or 'a provider of that package'}")
            return
        self.__asked = self._provider_options = kept
        self._providers = list(kept)
        provider = next(name for name in kept if name != _AZURE)
        settings = self.__options._translate({f"ep.{provider.lower()}.{k}": v for k, v in kept[provider].items()})
        settings |= {"backend": "onnxruntime", "device": "cpu" if provider == _CPU else provider, "lora": self.__lora}
        severity = self.__options.log_severity_level
        try:
            with logging_at(severity):
                assert self.__source is not None
                self.__model = Model(self.__source, **settings)
        except errors.Error as error:
            if isinstance(error, _FINAL_ERRORS) or self.__lora is not None:
                raise with_status("Fail", error) from None
            self.__move_to_package(str(error), error)
            return
        self.__model._log_level = log_level_for(severity) if severity >= 0 else None
        if self.__lora is None and any(
            map(_is_packed, [*self.__model.inputs.values(), *self.__model.outputs.values()])
        ):
            self.__move_to_package("it has an input or an output of fewer than 8 bits, which that package keeps packed")

    def _to_real(self) -> Any:
        """On rabbet's path, this opens the model a second time."""
        if self.__package is None:
            if self.__model and _stamp_of(self.__source) != self.__stamp:
                changed = (
                    f"this needs the package onnxruntime to open '{self._model_path}', which has since changed or gone"
                )
                raise with_status("NoSuchFile", errors.NotFoundError(changed))
            providers = list(self.__asked.items()) or None
            self.__package = real().InferenceSession(self.__source, to_real(self.__options), providers, **self.__others)
        return self.__package

    def __move_to_package(self, reason: str, cause: errors.Error | None = None) -> Any:
        name = self._model_path or "the model"
        if self.__lora is not None:
            raise errors.UnsupportedError(f"'{name}' cannot take an adapter on the package onnxruntime, and {reason}")
        try:
            package = self._to_real()
        except Exception as error:
            raise both(type(error), type(cause), str(error)) if cause else error from cause
        log(LOG_INFO, f"'{name}' runs on the package onnxruntime, without rabbet's cache and check: {reason}")
        self.__model = None
        self._providers, self._provider_options = package.get_providers(), package.get_provider_options()
        return package

    def __getattr__(self, name: str) -> Any:
        if name in _GETTERS:
            return getattr(self, _GETTERS[name])()
        if name.startswith(("__", "_InferenceSession")) or (self.__model is None and self.__package is None):
            raise AttributeError(name)
        if name in ("model", "runs_on"):
            return self.__model if name == "model" else "rabbet" if self.__model else "onnxruntime"
        # Asking for a name that does not exist must not open the model a second time.
        if self.__package is None and name != "_sess" and not hasattr(real().InferenceSession, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return forwarded(self._to_real(), name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"_InferenceSession__package": None} if self.__model else {})

    def __model_for(self, run_options: RunOptions | None) -> Model | None:
        if self.__model and run_options is not None and (not is_ours(run_options) or run_options._foreign_name):
            self.__move_to_package("a run has options that only that package has")
        return self.__model

    def __use(self, model: Model, run_options: RunOptions | None, work: Callable[[Session], Result]) -> Result:
        session, idle = model._borrow()
        try:
            if run_options is None:
                return work(session)
            with run_options._applied_to(session):
                return work(session)
        finally:
            idle.append(session)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """It carries no state, and any number of threads may be in it at once."""
        model = self.__model
        if (
            model is None
            or run_options is not None
            or not (output_names is None or (type(output_names) is list and len(output_names) < 2))
        ):
            return self.__run(output_names, input_feed, run_options)
        # The usual case, in as few steps as it can be. A feed that it refuses has not run, and takes the long way.
        session, idle = model._borrow()
        try:
            return session._run(input_feed, output_names or session._usual_outputs, [])
        except (errors.RunFailedError, errors.OutOfMemoryError) as error:
            raise for_failed_run(error) from None
        except (errors.Error, TypeError):
            pass
        finally:
            idle.append(session)
        return self.__run(output_names, input_feed, None)

    def __run(self, names: Sequence[str] | None, feed: Mapping[str, Any], run_options: RunOptions | None) -> list[Any]:
        if isinstance(names, str):
            raise TypeError("output_names is a list of names")
        model = self.__model_for(run_options)
        if model is None:
            is_plain = run_options is None and OrtValue not in map(type, feed.values())
            found: list[Any] = self.__package.run(
                *((names, feed) if is_plain else to_real((names, dict(feed), run_options)))
            )
            return found
        names = list(() if names is None else names) or list(model.outputs)
        arrays = _as_arrays(model, feed)
        try:
            results = self.__use(model, run_options, lambda session: session._run_by_name(arrays, names))
        except errors.Error as error:
            _check_complete(model, feed)
            reason = self.__feed_for_package(model, arrays)
            unknown = [name for name in arrays if name not in model.inputs]
            if reason:
                self.__move_to_package(reason)
                return self.__run(names, feed, run_options)
            if unknown:
                raise with_status("InvalidArgument", error, f"Invalid input name: {unknown[0]}") from None
            raise _as_the_vendor_says(error, model, names, arrays) from None
        return [results[name] for name in names]

    def __feed_for_package(self, model: Model, arrays: Mapping[str, Any]) -> str:
        """Why only the real package can take a feed that rabbet has refused, or ""."""
        for name, value in arrays.items():
            if name in model.inputs and model.inputs[name].shape == () and np.size(value) != 1:
                return f"a run gives a whole tensor for the scalar '{name}'"
            is_overridable = name not in model.inputs and _stamp_of(self.__source) == self.__stamp
            if is_overridable and name in {arg.name for arg in self.get_overridable_initializers()}:
                return f"a run overrides the initializer '{name}'"
        return ""

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._to_real().get_overridable_initializers())

    def end_profiling(self) -> str:
        return "" if self.__model else str(self.__package.end_profiling())

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        if self.__model_for(run_options) is None:
            return list(
                self.__package.run_with_ort_values(*to_real((output_names, input_dict_ort_values, run_options)))
            )
        return [OrtValue(array) for array in self.__run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback` with the results, `user_data`, and the message of any error."""

        def run_and_tell() -> None:
            try:
                results, message = self.__run(output_names, feed, run_options), ""
            except Exception as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        feed = dict(input_feed)
        if self.__model:
            _check_complete(self.__model, feed)
        threading.Thread(target=run_and_tell).start()

    def _session_for_binding(self) -> Any:
        """The real package's session if that must do the binding, else None."""
        if self.__model and self.__model.info.device != "cpu":
            self.__move_to_package("it binds memory for another device than the CPU")
        return None if self.__model else self.__package

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if is_ours(iobinding) and iobinding._owner is not self:
            raise ValueError("IOBinding must be used with the session that created it.")
        model = self.__model_for(run_options)
        if not is_ours(iobinding):
            self._to_real().run_with_iobinding(iobinding, to_real(run_options))
        elif model is None or not iobinding._inputs.keys() <= model.inputs.keys():
            iobinding._run_on_package(self._to_real(), to_real(run_options))
        else:
            try:
                self.__use(model, run_options, iobinding._run_on)
            except errors.Error as error:
                cause = _as_the_vendor_says(error, model, list(iobinding._outputs), iobinding._inputs)
                raise both(RuntimeError, type(error), f"Error in execution: {cause}") from None

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        self.__open(providers, provider_options)

    def disable_fallback(self) -> None:
        """On rabbet's path a failed run is never tried again on another provider."""
        if self.__model is None:
            self.__package.disable_fallback()

    def enable_fallback(self) -> None:
        if self.__model is None:
            self.__package.enable_fallback()

    def get_inputs(self) -> list[NodeArg]:
        if self.__model is None:
            return list(self.__package.get_inputs())
        ports = self.__model.inputs.values()
        return [NodeArg(port.name, type_name(port.dtype), list(port.shape or ())) for port in ports]

    def get_outputs(self) -> list[NodeArg]:
        if self.__model is None:
            return list(self.__package.get_outputs())
        ports = self.__model._inferred_outputs
        return [NodeArg(port.name, type_name(port.dtype), list(port.shape or ())) for port in ports]

    def get_modelmeta(self) -> Any:
        if self.__model is None:
            return self.__package.get_modelmeta()
        own = self.__model.metadata
        texts = own.producer, own.graph_name, own.graph_description, own.domain, own.description
        return ModelMetadata(*texts, own.version if own.has_version else _NO_VERSION, dict(own.pairs))

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._provider_options.items()}

    def get_session_options(self) -> SessionOptions:
        return self._sess_options
