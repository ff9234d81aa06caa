"""The modules that stand in for onnxruntime and its `capi`, and the finder that gives them to `import`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import _ort_options, _ort_package, _ort_session, _ort_values
from ._ort_errors import EXCEPTIONS
from ._ort_package import NAME, STOOD_IN, build_info, folder, full_name, real, taking_ours


def get_device() -> str:
    return "CPU" if build_info("package_name") == NAME else str(real().get_device())


def get_version_string() -> str:
    return build_info("__version__")


def disable_telemetry_events() -> None:
    """They are off on both paths, and stay so."""


enable_telemetry_events = disable_telemetry_events


def set_default_logger_verbosity(verbosity: int) -> None:
    """It has an effect only in a debugging build of ONNX Runtime."""


def set_seed(seed: int) -> None:
    """The seed belongs to the real package's copy of the runtime, so sessions that are made afterwards use that."""
    real().set_seed(seed)
    _ort_session.calls_for_the_package.append("a seed from set_seed")


def replace_onnxruntime() -> None:
    """From now on, `import onnxruntime` and any of its submodules give rabbet's, with ONNX Runtime's own version."""
    if _ort_package.is_loaded():
        real()
    for inner in STOOD_IN:
        sys.modules[full_name(inner)] = stand_in(inner)


_OWN: dict[str, Any] = {
    own.__name__: own
    for own in (
        _ort_options.ExecutionMode,
        _ort_options.ExecutionOrder,
        _ort_options.GraphOptimizationLevel,
        _ort_options.RunOptions,
        _ort_options.SessionOptions,
        _ort_options.set_default_logger_severity,
        _ort_session.ModelMetadata,
        _ort_session.NodeArg,
        _ort_session.get_available_providers,
        disable_telemetry_events,
        get_device,
        get_version_string,
        set_default_logger_verbosity,
        set_seed,
    )
} | {"enable_telemetry_events": enable_telemetry_events}
# The extension module has classes of these names too, but they are not the ones that programs know.
_WRAPPERS = {own.__name__: own for own in (_ort_session.InferenceSession, _ort_values.IOBinding, _ort_values.OrtValue)}


@cache
def _model_compiler() -> type:
    """The one class of the package whose constructor takes a SessionOptions."""
    original = real().ModelCompiler
    return type(original.__name__, (original,), {"__init__": taking_ours(original.__init__)})


def find_name(inner: str, name: str) -> Any:
    if f"{inner}.{name}".lstrip(".") in STOOD_IN:
        return stand_in(f"{inner}.{name}".lstrip("."))
    if name == "__all__":
        return [found for found in dir(real(inner)) if not found.startswith("_")]
    if name == "ModelCompiler":
        return _model_compiler()
    # `from onnxruntime import quantization` asks here before it imports, and must not load the package for that.
    if inner in ("", "capi") and name.isidentifier() and not name.startswith("__") and _has_submodule(inner, name):
        return import_module(full_name(f"{inner}.{name}".lstrip(".")))
    return _ort_package.find_name(inner, name)


def _has_submodule(inner: str, name: str) -> bool:
    package = PathFinder.find_spec(NAME)
    return bool(package and PathFinder.find_spec(name, [os.path.join(folder(), inner)]))


@cache
def stand_in(inner: str) -> ModuleType:
    module = ModuleType(full_name(inner))
    is_package = inner in ("", "capi")
    module.__spec__ = ModuleSpec(module.__name__, None, is_package=is_package)
    names = vars(module)
    names["__getattr__"] = partial(find_name, inner)
    names["__dir__"] = lambda: sorted({*names, *dir(real(inner))})
    if is_package:
        names["__path__"] = module.__spec__.submodule_search_locations = [os.path.join(folder(), inner).rstrip("/")]
        names["__file__"] = module.__spec__.origin = os.path.join(folder(), inner, "__init__.py")
    if inner == "":
        names |= _OWN | _WRAPPERS | {"__version__": get_version_string(), "replace_onnxruntime": replace_onnxruntime}
    elif inner.endswith("_state"):
        names |= _OWN | EXCEPTIONS
    elif not is_package:
        names |= _WRAPPERS
    return module


class _Finder:
    """Serves the submodules under two names: as rabbet's, and as onnxruntime's once that name stands for rabbet."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top, _, inner = name.partition(".")
        if not inner or not (top == "rabbet" or (top == NAME and _ort_package.is_replaced())):
            return None
        if inner.startswith("_") or inner == "errors" or not _has_submodule("", inner.partition(".")[0]):
            return None
        if top == "rabbet" or inner in STOOD_IN:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        # The parent may be rabbet itself, whose own folder would be searched.
        return None if "." in inner else PathFinder.find_spec(name, [folder()])

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        inner = module.__name__.partition(".")[2]
        sys.modules[module.__name__] = stand_in(inner) if inner in STOOD_IN else import_module(full_name(inner))


sys.meta_path.insert(0, _Finder())
