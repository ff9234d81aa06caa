"""The real onnxruntime package, which takes all that rabbet does not do itself. It is imported only when needed."""

from __future__ import annotations

import os
import sys
import threading
from abc import ABCMeta
from collections.abc import Callable
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from ._calls import LOG_INFO, log
from .errors import BackendUnavailableError

NAME = "onnxruntime"
STATE = "capi.onnxruntime_pybind11_state"
# The modules that rabbet stands in for, by their names inside the package.
STOOD_IN = "", "capi", STATE, "capi._pybind_state", "capi.onnxruntime_inference_collection"

_lock = threading.RLock()
_modules: dict[str, ModuleType] = {}
# What is to be done to the package once it is there.
when_loaded: list[Callable[[ModuleType], object]] = []


def full_name(inner: str) -> str:
    return f"{NAME}.{inner}".rstrip(".")


@cache
def folder() -> str:
    spec = PathFinder.find_spec(NAME)
    if not spec or not spec.origin:
        raise BackendUnavailableError("this needs the package onnxruntime, which is not installed")
    return os.path.dirname(spec.origin)


def build_info(name: str) -> str:
    """Its `package_name` or its `__version__`, without importing it."""
    facts: dict[str, Any] = {}
    with open(os.path.join(folder(), "capi", "build_and_package_info.py"), "rb") as file:
        exec(file.read(), facts)
    return str(facts[name])


def is_replaced() -> bool:
    return hasattr(sys.modules.get(NAME), "__dict__") and "replace_onnxruntime" in vars(sys.modules[NAME])


def _import() -> None:
    """The package imports its own parts by name, so rabbet's step aside meanwhile."""
    names = [full_name(inner) for inner in STOOD_IN]
    stand_ins = {name: sys.modules.pop(name) for name in names if name in sys.modules} if is_replaced() else {}
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        found = {inner: import_module(full_name(inner)) for inner in STOOD_IN}
    finally:
        for name in names if stand_ins else ():
            sys.modules.pop(name, None)
        sys.modules.update(stand_ins)
    found[""].disable_telemetry_events()
    _modules.update(found)
    for step in when_loaded:
        step(found[""])


def real(inner: str = "") -> Any:
    """One of the modules that rabbet stands in for."""
    with _lock:
        if not _modules:
            folder()
            _import()
    return _modules[inner]


def is_loaded() -> bool:
    """Whether anybody has imported it, so that `real` costs nothing."""
    return bool(_modules) or (full_name(STATE) in sys.modules and not is_replaced())


def is_ours(value: object) -> bool:
    """Whether it is rabbet's stand-in, and not the package's own object."""
    return hasattr(type(value), "_to_real")


def to_real(value: Any) -> Any:
    """Turns rabbet's objects, also inside containers, into the package's own."""
    if is_ours(value):
        return value._to_real()
    if type(value) in (list, tuple):
        return type(value)(map(to_real, value))
    return {key: to_real(item) for key, item in value.items()} if type(value) is dict else value


def taking_ours(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def converting(*arguments: Any, **keywords: Any) -> Any:
        return function(*to_real(arguments), **to_real(keywords))

    return converting


def forwarded(owner: Any, name: str) -> Any:
    """An attribute of one of the package's modules or objects. A function also takes rabbet's objects."""
    found = getattr(owner, name)
    return taking_ours(found) if callable(found) and not isinstance(found, type) else found


def find_name(inner: str, name: str) -> Any:
    """For the `__getattr__` of a module that stands in."""
    try:
        if name.startswith("_") and name != "__author__":
            raise AttributeError
        if not _modules:
            log(LOG_INFO, f"the package onnxruntime is imported for its {name}")
        return forwarded(real(inner), name)
    except (AttributeError, BackendUnavailableError):
        raise AttributeError(f"neither rabbet nor {full_name(inner)} has {name!r}") from None


class StandIn(ABCMeta):
    """For a class that stands in for the package's own of the same name. It counts that one's objects as its own."""

    def __instancecheck__(cls, value: object) -> bool:
        if type.__instancecheck__(cls, value):
            return True
        return cls.__module__.startswith("rabbet.") and is_loaded() and isinstance(value, getattr(real(), cls.__name__))


class Forwarding(StandIn):
    """It also has that class's other attributes."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        own = next(base for base in cls.__mro__ if base.__module__.startswith("rabbet."))
        return forwarded(getattr(real(), own.__name__), name)
