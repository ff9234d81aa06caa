"""LoRA adapters."""

from __future__ import annotations

import os
import time
from ctypes import byref
from typing import TYPE_CHECKING, Any, cast

from . import _abi
from ._abi import decode, encode, library
from ._calls import Handle, Path, Resource, absolute, call, digest_of_file
from .errors import NotFoundError

if TYPE_CHECKING:
    from typing_extensions import Self

# Kernels stamp files from a clock that ticks every 10 ms at worst.
_TICK_SECONDS = 0.02


def _stamp(path: str) -> tuple[int, ...] | None:
    """What changes when the file does; None if there is none. It waits until a write could not leave it the same."""
    try:
        facts = os.stat(path)
    except (OSError, ValueError):
        return None
    if 0 <= time.time() - facts.st_ctime < _TICK_SECONDS:
        time.sleep(_TICK_SECONDS)
        facts = os.stat(path)
    return facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


def _reopen(path: str, settings: dict[str, Any], digests: list[str | None]) -> Adapter:
    """Pickles name this function, so it keeps its name and its arguments."""
    adapter = Adapter(path, **settings)
    if adapter._identify() != digests:
        adapter.close()
        raise NotFoundError(f"the adapter cannot be opened again as it was: {path!r} has changed")
    return adapter


class Adapter(Resource):
    """A LoRA file, or the folder that PEFT saved. Any thread may use it, with any model that it fits.

    `config` is the text of an adapter_config.json that is not beside the file. `scale_without_config` stands in for
    alpha / rank where there is none.

    It pickles as its path and a digest of its files, and unpickling fails if they have changed. A copy needs no file.
    """

    def __init__(self, path: Path, *, config: str | None = None, scale_without_config: float | None = None) -> None:
        self.path = absolute(path)
        self._settings: dict[str, Any] = {"config": config, "scale_without_config": scale_without_config}
        options = _abi.AdapterOptions(**self._settings)
        weights = os.path.join(self.path, "adapter_model.safetensors") if os.path.isdir(self.path) else self.path
        beside = os.path.join(os.path.dirname(weights), "adapter_config.json")
        stamps = {file: _stamp(file) for file in (weights, beside)}
        handle = Handle(library.rabbet_adapter_release)
        call(library.rabbet_adapter_open, encode(os.fsencode(self.path)), byref(options), handle.out)
        info = library.rabbet_adapter_get_info(handle).contents
        self.format = decode(info.format)
        self.rank: int = info.rank
        self._stamps = stamps if self.format == "peft" and config is None else {weights: stamps[weights]}
        self._digests: list[str | None] | None = None
        self._handle = handle

    def _identify(self) -> list[str | None]:
        """An open reads only the header, so the files are hashed later, if their stamps are still the same."""
        if self._digests is None:
            try:
                digests = [digest_of_file(file) if stamp else None for file, stamp in self._stamps.items()]
            except FileNotFoundError:
                digests = None
            if digests is None or any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
                raise NotFoundError(f"the adapter cannot be opened again as it was: {self.path!r} has changed")
            self._digests = digests
        return self._digests

    def __repr__(self) -> str:
        return f"<rabbet.Adapter {self.path!r}, {self.format}, rank {self.rank}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path, self._settings, self._identify())

    def __copy__(self) -> Self:
        """Either can be closed without the other."""
        if self._handle is None:
            return cast("Self", _reopen(self.path, self._settings, self._identify()))
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.__copy__()
