"""ONNX Runtime's exceptions. What a session raises is both one of these and one of rabbet's."""

from __future__ import annotations

import re
from functools import cache
from types import ModuleType
from typing import Any

from . import _ort_package, errors

# Each with the vendor's code and its name for that.
_STATUSES = {
    "Fail": (1, "FAIL"),
    "InvalidArgument": (2, "INVALID_ARGUMENT"),
    "NoSuchFile": (3, "NO_SUCHFILE"),
    "NoModel": (4, "NO_MODEL"),
    "EngineError": (5, "ENGINE_ERROR"),
    "RuntimeException": (6, "RUNTIME_EXCEPTION"),
    "InvalidProtobuf": (7, "INVALID_PROTOBUF"),
    "ModelLoaded": (8, "MODEL_LOADED"),
    "NotImplemented": (9, "NOT_IMPLEMENTED"),
    "InvalidGraph": (10, "INVALID_GRAPH"),
    "EPFail": (11, "EP_FAIL"),
}
EXCEPTIONS: dict[str, type[Exception]] = {
    name: type(name, (Exception,), {"__slots__": (), "__module__": _ort_package.full_name(_ort_package.STATE)})
    for name in _STATUSES
}


def _adopt(_: ModuleType) -> None:
    """Makes the package's classes derive from ours, so that one `except` serves both paths."""
    for name, own in EXCEPTIONS.items():
        theirs = getattr(_ort_package.real(_ort_package.STATE), name)
        theirs.__bases__ = (own,)
        # Pickle would look its name up, and might find ours.
        theirs.__reduce__ = lambda error: (both, (type(error).__name__, errors.Error, str(error)))


_ort_package.when_loaded.append(_adopt)


@cache
def _joined(theirs: type[Exception], ours: type[errors.Error]) -> type[Exception]:
    def reduce(error: Exception) -> tuple[Any, ...]:
        return both, (theirs.__name__ if theirs.__name__ in EXCEPTIONS else theirs, ours, str(error))

    bases = (ours,) if issubclass(ours, theirs) else (ours, theirs)
    return type(theirs.__name__, bases, {"__module__": theirs.__module__, "__reduce__": reduce})


def both(theirs: str | type[Exception], ours: type[errors.Error], message: str) -> Exception:
    """`theirs` may be the name of one of ONNX Runtime's classes."""
    if isinstance(theirs, str):
        is_loaded = _ort_package.is_loaded()
        theirs = getattr(_ort_package.real(_ort_package.STATE), theirs) if is_loaded else EXCEPTIONS[theirs]
        assert isinstance(theirs, type)
    return _joined(theirs, ours)(message)  # type: ignore[arg-type]


def with_status(name: str, error: errors.Error, words: str = "") -> Exception:
    """`words` are those that programs look for in the vendor's message."""
    code, status = _STATUSES[name]
    return both(
        name, type(error), f"[ONNXRuntimeError] : {code} : {status} : {f'{words} ({error})' if words else error}"
    )


def for_failed_run(error: errors.Error) -> Exception:
    if isinstance(error, errors.CancelledError):
        return with_status("Fail", error, "Exiting due to terminate flag being set to true.")
    named = re.match(r"onnxruntime: ([A-Z_]+): (.*)", str(error), re.S)
    for name, (_, status) in _STATUSES.items():
        if named and named[1] == status:
            return with_status(name, type(error)(named[2]))
    return with_status("InvalidArgument" if isinstance(error, ValueError | LookupError) else "Fail", error)
