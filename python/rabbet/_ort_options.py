"""ONNX Runtime's options for a session and for a run, and what they come to in rabbet."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

from ._calls import lock_owners
from ._context import Context
from ._opening import OpenOptions
from ._session import Session
from .errors import CancelledError, UnsupportedError


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class _Options:
    """A subclass gives each option as a class attribute that holds its default."""

    # Hints that change no result. They are taken, and have no effect.
    log_severity_level = -1
    log_verbosity_level = 0
    logid = ""
    # The options that can only keep their defaults.
    _fixed: tuple[str, ...] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        owner = type(self)
        if not name.startswith("_") and not hasattr(owner, name):
            raise AttributeError(f"rabbet does not cover {owner.__name__}.{name}")
        if name in self._fixed and value != getattr(owner, name):
            raise UnsupportedError(f"rabbet cannot honour {owner.__name__}.{name} = {value!r}")
        super().__setattr__(name, value)


class SessionOptions(_Options):
    intra_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL

    # More hints.
    inter_op_num_threads = 0
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_mem_reuse = True
    profile_file_prefix = "onnxruntime_profile_"

    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    enable_profiling = False
    optimized_model_filepath = ""
    use_deterministic_compute = False
    use_per_session_threads = True
    _fixed = (
        "execution_mode",
        "enable_profiling",
        "optimized_model_filepath",
        "use_deterministic_compute",
        "use_per_session_threads",
    )

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def _translate(self, provider_entries: dict[str, str]) -> OpenOptions:
        level = GraphOptimizationLevel(int(self.graph_optimization_level))
        entries = self._entries | provider_entries
        disabled = level == GraphOptimizationLevel.ORT_DISABLE_ALL
        if not disabled and level != GraphOptimizationLevel.ORT_ENABLE_ALL:
            entries["session.graph_optimization_level"] = level.name.removeprefix("ORT_").lower()
        # The vendor lets a session have any number of threads, so that is no share of the usual budget.
        context = Context(threads=self.intra_op_num_threads) if self.intra_op_num_threads > 0 else None
        return {"context": context, "vendor_options": entries, "no_optimize": disabled, "no_rewrite": disabled}


class RunOptions(_Options):
    only_execute_path_to_fetches = False
    _fixed = ("only_execute_path_to_fetches",)

    def __init__(self) -> None:
        self._terminate = False
        self._running: set[Session] = set()
        # Keeps a cancel from reaching a session that has gone on to somebody else's run.
        self._lock = threading.Lock()
        lock_owners.add(self)

    def _recover_from_fork(self) -> None:
        self._running = set()
        self._lock = threading.Lock()

    @property
    def terminate(self) -> bool:
        """While it is true, every run with these options raises CancelledError, those in progress included."""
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
    def _watching(self, session: Session) -> Iterator[None]:
        try:
            with self._lock:
                self._running.add(session)
            if self._terminate:
                raise CancelledError("the run was cancelled by RunOptions.terminate")
            yield
        finally:
            with self._lock:
                self._running.discard(session)

    def add_run_config_entry(self, key: str, value: str) -> None:
        raise UnsupportedError(f"rabbet cannot honour RunOptions.add_run_config_entry({key!r}, {value!r})")
