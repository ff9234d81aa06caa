"""LoRA adapters."""

from __future__ import annotations

import os
from ctypes import byref
from functools import partial
from typing import Any

from . import _abi
from ._abi import decode, encode, library
from ._calls import Handle, Path, Resource, absolute, call


class Adapter(Resource):
    """A LoRA file, or the folder that PEFT saved. Any thread may use it, with any model that it fits.

    `config` is the text of an adapter_config.json that is not beside the file. `scale_without_config` stands in for
    alpha / rank where there is none.
    """

    def __init__(self, path: Path, *, config: str | None = None, scale_without_config: float | None = None) -> None:
        self.path = absolute(path)
        self._settings: dict[str, Any] = {"config": config, "scale_without_config": scale_without_config}
        options = _abi.AdapterOptions(**self._settings)
        handle = Handle(library.rabbet_adapter_release)
        call(library.rabbet_adapter_open, encode(os.fsencode(self.path)), byref(options), handle.out)
        info = library.rabbet_adapter_get_info(handle).contents
        self.format = decode(info.format)
        self.rank: int = info.rank
        self._handle = handle

    def __repr__(self) -> str:
        return f"<rabbet.Adapter {self.path!r}, {self.format}, rank {self.rank}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Adapter, self.path, **self._settings), ()
