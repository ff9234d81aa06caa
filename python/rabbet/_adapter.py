"""LoRA adapters."""

from __future__ import annotations

import os
import time
from ctypes import byref, c_size_t, string_at
from typing import TYPE_CHECKING, Any, cast

from . import _abi
from ._abi import decode, encode, library
from ._calls import Handle, Path, Resource, absolute, call, digest_of_file
from .errors import Error, NotFoundError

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


def _digest(path: str) -> str | None:
    try:
        return digest_of_file(path)
    except (OSError, ValueError):
        return None


def _tensor(handle: Handle, index: int) -> tuple[Any, ...] | None:
    """None past the last, and if the file has been written since the open."""
    named = library.rabbet_adapter_tensor(handle, c_size_t(index))
    if not named:
        return None
    tensor = named.contents.tensor.contents
    return named.contents.name, tensor.dtype, tensor.shape[: tensor.rank], string_at(tensor.data, tensor.byte_size)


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
        self._weights, self._stamp = weights, _stamp(weights)
        beside_digest = _digest(beside)
        handle = Handle(library.rabbet_adapter_release)
        call(library.rabbet_adapter_open, encode(os.fsencode(self.path)), byref(options), handle.out)
        info = library.rabbet_adapter_get_info(handle).contents
        self.format = decode(info.format)
        self.rank: int = info.rank
        self._configs = {beside: beside_digest} if self.format == "peft" and config is None else {}
        self._digests: list[str | None] | None = None
        self._handle = handle

    def _matches_its_file(self) -> bool:
        """A stamp moves with chmod and misses some writes, so it decides only once there are no values to compare."""
        held = self._handle
        if held is None:
            return _stamp(self._weights) == self._stamp
        now = Handle(library.rabbet_adapter_release)
        try:
            options = _abi.AdapterOptions(**self._settings)
            call(library.rabbet_adapter_open, encode(os.fsencode(self.path)), byref(options), now.out)
        except Error:
            return False
        count = library.rabbet_adapter_get_info(held).contents.tensor_count
        return _tensor(now, count) is None and all(
            (tensor := _tensor(held, index)) is not None and tensor == _tensor(now, index) for index in range(count)
        )

    def _identify(self) -> list[str | None]:
        """An open reads only the header, so the weights are hashed later, if they are still what was opened."""
        if self._digests is None:
            digest = _digest(self._weights)
            if not self._matches_its_file() or any(_digest(file) != then for file, then in self._configs.items()):
                raise NotFoundError(f"the adapter cannot be opened again as it was: {self.path!r} has changed")
            self._digests = [digest, *self._configs.values()]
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
