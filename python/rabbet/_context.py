"""Contexts: the backends, the cache and a budget of threads."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_uint64, c_void_p, cast
from dataclasses import dataclass
from functools import partial
from importlib.machinery import PathFinder
from typing import Any

from . import _abi
from ._abi import decode, encode, library
from ._cache import CacheReport, report_of, size_limit
from ._calls import (
    LOG_DEBUG,
    LOG_INFO,
    Handle,
    Path,
    Resource,
    absolute,
    call,
    items_of,
    options_of,
    path_of,
    wants_debug_logs,
)
from .errors import BackendUnavailableError

# Each backend's package, and how the path of its library starts inside that.
_WHEELS = {
    "onnxruntime": ("onnxruntime", "capi", "libonnxruntime."),
    "openvino": ("openvino", "libs", "libopenvino_c."),
    "litert": ("ai_edge_litert", "", "libLiteRt."),
}


@dataclass(frozen=True)
class Backend:
    """What `rabbet devices` says of one."""

    name: str
    available: bool
    # Why it is not available, or None.
    reason: str | None = None
    version: str = ""
    path: str = ""
    devices: tuple[str, ...] = ()


def _find_wheels() -> dict[str, str]:
    """The C library looks only beside itself, but Python may import from several folders."""
    found = {}
    for backend, (package, inner_folder, prefix) in _WHEELS.items():
        spec = None if os.environ.get(f"RABBET_{backend.upper()}_LIB") else PathFinder.find_spec(package)
        if spec and spec.origin:
            folder = os.path.join(os.path.dirname(spec.origin), inner_folder)
            if os.path.isdir(folder) and any(name.startswith(prefix) for name in os.listdir(folder)):
                found[backend] = folder
    return found


class Context(Resource):
    """Models that are opened without a context share one that has these defaults. Any thread may use a context.

    `threads` is a budget for all its models; the default is one for each core. `runtimes` gives, for a backend's name,
    its vendor's library. `backend_paths` are libraries that each add a backend. rabbet/context.h describes the rest.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        spin: bool = False,
        no_cache: bool = False,
        cache_dir: Path | None = None,
        cache_max_bytes: int | None = None,
        prewarm_cache: bool = False,
        max_compiles: int | None = None,
        runtimes: Mapping[str, Path] | None = None,
        backend_paths: Sequence[Path] = (),
    ) -> None:
        cache_dir = absolute(cache_dir) if cache_dir else None
        runtimes = {name: absolute(path) for name, path in (runtimes or {}).items()}
        if isinstance(backend_paths, str):
            raise TypeError("backend_paths is a list of paths")
        backend_paths = [absolute(path) for path in backend_paths]
        self._settings: dict[str, Any] = {
            "threads": threads,
            "spin": spin,
            "no_cache": no_cache,
            "cache_dir": cache_dir,
            "cache_max_bytes": cache_max_bytes,
            "prewarm_cache": prewarm_cache,
            "max_compiles": max_compiles,
            "runtimes": runtimes,
            "backend_paths": backend_paths,
        }
        libraries = options_of({name: path_of(path) for name, path in {**_find_wheels(), **runtimes}.items()})
        debugging = wants_debug_logs()
        options = _abi.ContextOptions(
            threads=threads,
            spin=spin,
            no_cache=no_cache,
            log_level=LOG_DEBUG if debugging else LOG_INFO,
            log=cast(library.rabbet_python_log, c_void_p),
            event=cast(library.rabbet_python_event, c_void_p) if debugging else None,
            cache_dir=path_of(cache_dir),
            cache_max_bytes=size_limit(cache_max_bytes),
            prewarm_cache=prewarm_cache,
            max_compiles=max_compiles,
            runtimes=libraries,
            runtime_count=len(libraries),
            backend_paths=_abi.array(c_char_p, (encode(os.fsencode(path)) for path in backend_paths)),
            backend_path_count=len(backend_paths),
        )
        handle = Handle(library.rabbet_context_release)
        call(library.rabbet_context_create, byref(options), handle.out)
        self._handle = handle

    def _probe(self, name: str) -> Backend:
        handle = self._held()
        found = POINTER(_abi.BackendInfo)()
        try:
            call(library.rabbet_context_probe_backend, handle, encode(name), byref(found))
        except BackendUnavailableError as error:
            return Backend(name, False, str(error))
        info = found.contents
        devices = tuple(map(decode, info.devices[: info.device_count]))
        return Backend(name, True, None, decode(info.version), os.fsdecode(info.path), devices)

    def backends(self) -> list[Backend]:
        """All that rabbet knows, usable or not. It loads each runtime, and looks for its devices."""
        return [self._probe(decode(name)) for name in items_of(library.rabbet_context_backend_name, self._held())]

    def cache_list(self) -> CacheReport:
        """Changes nothing, and is not a use of any entry."""
        return report_of(library.rabbet_cache_list, self._held())

    def cache_verify(self) -> CacheReport:
        """Also checks every file. Damage is in the report, and does not raise."""
        return report_of(library.rabbet_cache_verify, self._held())

    def cache_prune(self, max_bytes: int | None = None) -> CacheReport:
        """Removes the least recently used entries, but none in use, down to `max_bytes` or the context's limit."""
        limit = size_limit(_abi.exact(c_uint64, "max_bytes", max_bytes))
        return report_of(library.rabbet_cache_prune, self._held(), c_uint64(limit or 0))

    def cache_purge(self) -> CacheReport:
        """Removes all that is not in use, but no choice that `tune` stored."""
        return report_of(library.rabbet_cache_purge, self._held())

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Context, **self._settings), ()


# By process, since a forked child cannot use its parent's threads.
_defaults: dict[int, Context] = {}


def default_context() -> Context:
    return _defaults.get(os.getpid()) or _defaults.setdefault(os.getpid(), Context())
