"""What can be read from an open model."""

from __future__ import annotations

from ctypes import c_size_t
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from ._abi import decode
from ._tensors import DTYPE_NAMES

_UNKNOWN_RANK = c_size_t(-1).value
Record = TypeVar("Record")


@dataclass(frozen=True)
class Port:
    """An input or an output, as the model declares it."""

    name: str
    # NumPy's name for it. Only an output can be without one.
    dtype: str | None
    # A dynamic size is its symbol, or None. The whole is None if even the rank is not declared.
    shape: tuple[int | str | None, ...] | None
    # Integers stand for (value - zero_point) * scale. There is none, one, or one for each index of `channel_axis`.
    scales: tuple[float, ...] = ()
    zero_points: tuple[int, ...] = ()
    channel_axis: int = 0
    # Where the file says that an image is (pixel - mean) / std. Such an input also takes uint8 pixels in NHWC.
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    # "rgb" or "bgr", where the file says which.
    channel_order: str | None = None


@dataclass(frozen=True)
class Entry:
    """A signature, method or function of a model."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]


@dataclass(frozen=True)
class ModelInfo:
    """How an open really went. rabbet/model.h describes each field."""

    format: str
    entry: str
    backend: str
    device: str
    device_name: str
    left_on_cpu: str | None
    precision: str
    threads: int
    isolation: str
    cache: str
    miss_reason: str | None
    rewrites: tuple[str, ...]
    optimized: bool
    adapter_merged: bool
    tuned: bool
    digest: str = ""
    check: str = "off"
    check_detail: str = ""


@dataclass(frozen=True)
class Metadata:
    """What an ONNX or ORT file says of itself."""

    producer: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    pairs: dict[str, str]
    has_version: bool = False


def read_record(record: type[Record], struct: Any, **converted: Any) -> Record:
    """Takes each field that is not `converted` from the struct's field of that name."""
    values = {field.name: getattr(struct, field.name) for field in fields(record)}  # type: ignore[arg-type]
    texts = {name: decode(value) for name, value in values.items() if isinstance(value, bytes)}
    return record(**(values | texts | converted))


def read_port(port: Any) -> Port:
    shape = None
    if port.rank != _UNKNOWN_RANK:
        pairs = zip(port.shape[: port.rank], port.symbols[: port.rank], strict=True)
        shape = tuple(size if size >= 0 else decode(symbol) or None for size, symbol in pairs)
    scales, zero_points = (tuple(values[: port.channel_count]) for values in (port.scales, port.zero_points))
    mean, std = (tuple(values[: port.mean_count]) for values in (port.mean, port.std))
    pixels = mean, std, decode(port.channel_order) or None
    return Port(decode(port.name), DTYPE_NAMES.get(port.dtype), shape, scales, zero_points, port.channel_axis, *pixels)


def _read_ports(pointers: Any, count: int) -> dict[str, Port]:
    ports = (read_port(pointer.contents) for pointer in pointers[:count])
    return {port.name: port for port in ports}


def read_entry(entry: Any) -> Entry:
    return Entry(_read_ports(entry.inputs, entry.input_count), _read_ports(entry.outputs, entry.output_count))


def read_info(info: Any) -> ModelInfo:
    return read_record(ModelInfo, info, rewrites=tuple(map(decode, info.rewrites[: info.rewrite_count])))


def read_metadata(metadata: Any) -> Metadata:
    pairs = {decode(pair.key): decode(pair.value) for pair in metadata.pairs[: metadata.pair_count]}
    return read_record(Metadata, metadata, pairs=pairs)
