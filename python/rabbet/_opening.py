"""A source and the options of an open, as the library takes them. Opening, verifying and tuning share this."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ctypes import byref, c_float, c_int64, c_void_p
from typing import Any, Literal, TypedDict

import numpy as np

from . import _abi
from ._adapter import Adapter
from ._calls import Handle, Path, absolute, milliseconds, number_of, options_of, path_of
from ._context import Context, default_context
from ._graph import Graph
from .errors import InvalidArgumentError

Source = Path | bytes | bytearray | memoryview | Graph


class OpenOptions(TypedDict, total=False):
    """docs/python.md describes each."""

    context: Context | None
    backend: str | None
    device: str | None
    entry: str | None
    precision: Literal["f32", "f16", "bf16", "int8"] | None
    format: str | None
    threads: int | None
    vendor_options: Mapping[str, str]
    shapes: Mapping[str, Sequence[int]]
    sizes: Mapping[str, int]
    no_optimize: bool
    no_rewrite: bool
    no_check: bool
    last_token: bool
    prewarm: bool
    require_cache: bool
    require_device: bool
    sandbox: Literal["best", "full", "off"]
    retry_compile: bool
    compile_timeout: float | None
    compile_memory_bytes: int | None
    compile_output_bytes: int | None
    lora: Adapter | Path | None
    lora_scale: float
    merge_lora: bool
    adapters: Sequence[Adapter]
    lora_slots: str | None
    lora_map: Path | None


def same_in_c(options: Mapping[str, Any], struct: Any, but: Sequence[str] = ()) -> dict[str, Any]:
    """The options that have the name of one of the struct's fields, and need no translating."""
    return {name: value for name, value in options.items() if hasattr(struct, name) and name not in but}


def portable(options: OpenOptions) -> OpenOptions:
    """A copy that means the same in any working folder, whatever the caller then does to its own containers."""
    copy = options.copy()
    copy["vendor_options"] = dict(options.get("vendor_options") or {})
    copy["shapes"] = {name: tuple(shape) for name, shape in (options.get("shapes") or {}).items()}
    copy["sizes"] = dict(options.get("sizes") or {})
    copy["adapters"] = tuple(options.get("adapters") or ())
    if options.get("lora") is None and (options.get("lora_scale", 1) != 1 or options.get("merge_lora")):
        raise InvalidArgumentError("lora_scale and merge_lora need lora")
    if (lora := copy.get("lora")) is not None and not isinstance(lora, Adapter):
        # For a file without a config, lora_scale is thus the whole scale.
        copy["lora"] = Adapter(lora, scale_without_config=1 if "lora_scale" in options else None)
    if lora_map := copy.get("lora_map"):
        copy["lora_map"] = absolute(lora_map)
    return copy


def _fixed_shape(name: str, shape: Sequence[int]) -> Any:
    return _abi.FixedShape(name=name, rank=len(shape), shape=_abi.array(c_int64, shape))


def _options_struct(options: OpenOptions, adapters: list[Handle]) -> Any:
    vendor_options = options_of(options.get("vendor_options", {}))
    shapes = _abi.array(_abi.FixedShape, (_fixed_shape(*pair) for pair in options.get("shapes", {}).items()))
    sizes = (_abi.FixedSize(symbol=symbol, size=size) for symbol, size in options.get("sizes", {}).items())
    return _abi.OpenOptions(
        **same_in_c(options, _abi.OpenOptions, but=("vendor_options", "shapes", "sizes", "sandbox", "adapters")),
        vendor_options=vendor_options,
        vendor_option_count=len(vendor_options),
        shapes=shapes,
        shape_count=len(shapes),
        sizes=_abi.array(_abi.FixedSize, sizes),
        size_count=len(options.get("sizes", {})),
        sandbox=number_of(options.get("sandbox", "best"), ("best", "full", "off")),
        compile_timeout_ms=milliseconds(options.get("compile_timeout")),
        adapters=_abi.array(c_void_p, (adapter.address for adapter in adapters)),
        adapter_count=len(adapters),
        adapter_slots=options.get("lora_slots"),
        adapter_map=path_of(options.get("lora_map")),
        merge_adapter=options.get("merge_lora"),
        adapter_scale=_abi.optional(c_float, options.get("lora_scale")),
    )


@contextmanager
def _source_struct(source: Source) -> Iterator[Any]:
    if isinstance(source, Graph):
        with source._in_use() as graph:
            yield _abi.Source(kind=_abi.SOURCE_GRAPH, graph=graph.address)
    elif isinstance(source, bytes | bytearray | memoryview):
        memory = np.frombuffer(source, np.uint8)
        yield _abi.Source(kind=_abi.SOURCE_BYTES, bytes=memory.ctypes.data, byte_size=memory.nbytes)
    else:
        yield _abi.Source(kind=_abi.SOURCE_PATH, path=os.fsencode(source))


@contextmanager
def open_arguments(source: Source, options: OpenOptions) -> Iterator[tuple[Handle, Any, Any]]:
    """The context, the source and the options, with all that they borrow held in place. `options` is `portable`."""
    context = (options.get("context") or default_context())._held()
    lora = options.get("lora")
    adapters = [*([lora] if isinstance(lora, Adapter) else []), *options.get("adapters", ())]
    if not all(isinstance(adapter, Adapter) for adapter in adapters):
        raise TypeError("each of `adapters` must be a rabbet.Adapter")
    handles = [adapter._held() for adapter in adapters]
    with _source_struct(source) as source_struct:
        yield context, byref(source_struct), byref(_options_struct(options, handles))
