"""What a context reports of its cache."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from . import _abi
from ._abi import library
from ._calls import Handle, call
from ._descriptions import read_record


@dataclass(frozen=True)
class CacheEntry:
    """A compiled model. rabbet/cache.h describes each field."""

    key: str
    source: str
    backend: str
    device: str
    bytes: int
    last_used_ms: int
    in_use: bool
    damage: str | None


@dataclass(frozen=True)
class CacheReport:
    """The cache as a call left it, with the most recently used entry first."""

    dir: str
    max_bytes: int
    total_bytes: int
    entries: tuple[CacheEntry, ...]
    damaged_count: int
    removed_count: int
    removed_bytes: int
    tuned_count: int


def report_of(function: Any, *arguments: Any) -> CacheReport:
    handle = Handle(library.rabbet_cache_report_release)
    call(function, *arguments, handle.out)
    report = _abi.CacheReport.from_address(handle.address)
    entries = tuple(read_record(CacheEntry, entry.contents) for entry in report.entries[: report.entry_count])
    return read_record(CacheReport, report, entries=entries)


def size_limit(size: int | None) -> int | None:
    """The library would take 0 for its default, and no entry fits in one byte."""
    return 1 if size == 0 else size
