"""ONNX Runtime's options for a session and for a run, and what they come to in rabbet."""

from __future__ import annotations

import operator
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from . import _ort_package
from ._calls import LOG_DEBUG, LOG_WARNING, lock_owners, log_limit
from ._context import Context
from ._opening import OpenOptions
from ._ort_errors import both
from ._ort_package import Forwarding, forwarded, real, to_real
from ._session import Session
from .errors import CancelledError, InvalidArgumentError, NotFoundError

_WARNING, _FATAL = 2, 4
# Config entries with these in their keys have the vendor write files, or read the model in another way.
_ENTRIES_FOR_THE_PACKAGE = "optimized_model", "save_", "ep.context_", "external_initializers"


def _unpickled(kind: type[_Enum], value: int) -> Any:
    """A process that was spawned may have the real package, whose options take only its own members."""
    member = kind(value)
    return member._to_real() if _ort_package.is_loaded() and not _ort_package.is_replaced() else member


class _Enum(IntEnum):
    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _unpickled, (type(self), self.value)

    def _to_real(self) -> Any:
        return getattr(real(), type(self).__name__)(self.value)


class GraphOptimizationLevel(_Enum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(_Enum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(_Enum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def log_level_for(severity: int) -> int:
    """The most detailed of rabbet's levels that a severity lets through. Up to a warning, `logging` decides."""
    return LOG_DEBUG if severity <= _WARNING else LOG_WARNING + _WARNING - severity


def set_default_logger_severity(severity: int) -> None:
    """3 silences warnings, and 4 errors too: the vendor's and rabbet's."""
    if not 0 <= operator.index(severity) <= _FATAL:
        raise both(RuntimeError, InvalidArgumentError, f"Invalid logging severity {severity}; it must be from 0 to 4")
    type(log_limit).level = log_level_for(severity)
    if _ort_package.is_loaded():
        real().set_default_logger_severity(severity)
    else:
        _ort_package.when_loaded.append(lambda package: package.set_default_logger_severity(severity))


@contextmanager
def logging_at(severity: int) -> Iterator[None]:
    """For this thread. A negative severity is the default one."""
    is_changed = severity >= 0 and "level" not in vars(log_limit)
    if is_changed:
        log_limit.level = log_level_for(severity)
    try:
        yield
    finally:
        if is_changed:
            del log_limit.level


class _Options(metaclass=Forwarding):
    """A subclass gives each option as a class attribute that holds its default.

    Any other name goes to a twin, which is the real package's object of the same class. From then on the twin has
    every option too, and what uses these options runs on that package.
    """

    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    _real_name: str
    _add_entry: str
    _twin: Any = None
    # The first name that only the twin has.
    _foreign_name = ""

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def _fill(self, twin: Any) -> None:
        for name, value in vars(self).items():
            if not name.startswith("_") and hasattr(twin, name):
                setattr(twin, name, to_real(value))
        for key, value in self._entries.items():
            getattr(twin, self._add_entry)(key, value)

    def _to_real(self) -> Any:
        if self._twin is None:
            twin = getattr(real(), self._real_name)()
            self._fill(twin)
            self._twin = twin
        return self._twin

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = forwarded(self._to_real(), name)
        if not name.startswith(("get_", "has_")):
            self._foreign_name = self._foreign_name or name
        return found

    def __setattr__(self, name: str, value: Any) -> None:
        default = next((vars(owner)[name] for owner in type(self).__mro__ if name in vars(owner)), None)
        if name.startswith("_") or (default is None and not type(self).__module__.startswith("rabbet.")):
            super().__setattr__(name, value)
        elif default is None:
            setattr(self._to_real(), name, to_real(value))
            self._foreign_name = self._foreign_name or name
        else:
            if isinstance(default, int):
                value = bool(value) if isinstance(default, bool) else type(default)(operator.index(value))
            super().__setattr__(name, value)
            if self._twin is not None:
                setattr(self._twin, name, to_real(value))

    def _set_entry(self, key: str, value: str) -> None:
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError("the key and the value of a config entry are strings")
        if self._twin is not None or not key:
            getattr(self._to_real(), self._add_entry)(key, value)
        self._entries[key] = value

    def _get_entry(self, key: str) -> str:
        if key not in self._entries:
            raise both(RuntimeError, NotFoundError, f"{self._real_name} does not have configuration with key: {key}")
        return self._entries[key]


class SessionOptions(_Options):
    intra_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL

    # Hints that change no result. On rabbet's path they have no effect.
    inter_op_num_threads = 0
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    execution_order = ExecutionOrder.DEFAULT
    profile_file_prefix = "onnxruntime_profile_"
    use_deterministic_compute = False

    # Only the real package can honour a change of these.
    enable_profiling = False
    optimized_model_filepath = ""
    use_per_session_threads = True

    _real_name = "SessionOptions"
    _add_entry = "add_session_config_entry"

    def __init__(self) -> None:
        super().__init__()
        self._sizes: dict[str, int] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._set_entry(key, value)

    def get_session_config_entry(self, key: str) -> str:
        return self._get_entry(key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        if self._twin is not None:
            self._twin.add_free_dimension_override_by_name(name, size)
        self._sizes[name] = operator.index(size)

    def _fill(self, twin: Any) -> None:
        super()._fill(twin)
        for name, size in self._sizes.items():
            twin.add_free_dimension_override_by_name(name, size)

    def _copy(self) -> SessionOptions:
        copy = SessionOptions()
        own = {name: value for name, value in vars(self).items() if name in dir(copy)}
        vars(copy).update(own, _entries=dict(self._entries), _sizes=dict(self._sizes))
        if not self._foreign_name:
            copy._twin = None
        return copy

    def _obstacle(self) -> str:
        """The first option that only the real package can honour, or ""."""
        names = "enable_profiling", "optimized_model_filepath", "use_per_session_threads"
        changed = [name for name in names if getattr(self, name) != getattr(SessionOptions, name)]
        changed += [key for key in self._entries if any(part in key for part in _ENTRIES_FOR_THE_PACKAGE)]
        return self._foreign_name or next(iter(changed), "")

    def _translate(self, provider_entries: dict[str, str]) -> OpenOptions:
        level = self.graph_optimization_level
        entries = self._entries | provider_entries
        disabled = level == GraphOptimizationLevel.ORT_DISABLE_ALL
        if not disabled and level != GraphOptimizationLevel.ORT_ENABLE_ALL:
            entries["session.graph_optimization_level"] = level.name.removeprefix("ORT_").lower()
        # The vendor lets a session have any number of threads, so that is no share of the usual budget.
        context = Context(threads=self.intra_op_num_threads) if self.intra_op_num_threads > 0 else None
        return {
            "context": context,
            "vendor_options": entries,
            "sizes": self._sizes,
            "no_optimize": disabled,
            "no_rewrite": disabled,
        }


class RunOptions(_Options):
    # A hint, like those of a session.
    only_execute_path_to_fetches = False

    _real_name = "RunOptions"
    _add_entry = "add_run_config_entry"

    def __init__(self) -> None:
        super().__init__()
        self._terminate = False
        self._running: set[Session] = set()
        # Keeps a cancel from reaching a session that has gone on to somebody else's run.
        self._lock = threading.Lock()
        lock_owners.add(self)

    def _recover_from_fork(self) -> None:
        self._running = set()
        self._lock = threading.Lock()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._set_entry(key, value)

    def get_run_config_entry(self, key: str) -> str:
        return self._get_entry(key)

    def _fill(self, twin: Any) -> None:
        super()._fill(twin)
        twin.terminate = self._terminate

    @property
    def terminate(self) -> bool:
        """While it is true, every run with these options fails, those in progress included."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        if value:
            threading.Thread(target=self._cancel_runs, daemon=True).start()

    def _cancel_runs(self) -> None:
        # A cancel that comes just before its run starts is lost, so it is repeated.
        while self._terminate and self._running:
            with self._lock:
                for session in self._running:
                    session.cancel()
            time.sleep(0.001)

    @contextmanager
    def _applied_to(self, session: Session) -> Iterator[None]:
        try:
            with self._lock:
                self._running.add(session)
            if self._terminate:
                raise CancelledError("the run was cancelled by RunOptions.terminate")
            with logging_at(self.log_severity_level):
                yield
        finally:
            with self._lock:
                self._running.discard(session)
        if self._entries.get("memory.enable_memory_arena_shrinkage"):
            session.trim()
