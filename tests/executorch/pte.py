"""Writes ExecuTorch programs. A table is a dict from the schema's slots to values."""

import struct
from dataclasses import dataclass, field

import flatbuffers
import numpy as np

TYPES = {"uint8": 0, "int32": 3, "int64": 4, "float32": 6, "bool": 11}
ALIGNMENT = 128
Table = dict[int, object]


def build(builder: flatbuffers.Builder, value: object) -> int:
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, bytes):
        return builder.CreateByteVector(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        items = [build(builder, item) for item in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    assert isinstance(value, dict)
    children = {slot: build(builder, item) for slot, item in value.items() if not isinstance(item, np.generic)}
    builder.StartObject(max(value, default=0) + 1)
    for slot, item in value.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            getattr(builder, f"Prepend{item.dtype.name.capitalize()}Slot")(slot, item.item(), 0)
    return builder.EndObject()


def union(tag: int, body: Table) -> Table:
    return {0: np.uint8(tag), 1: body}


def indices(numbers) -> np.ndarray:
    return np.array(numbers, np.int32)


def tensor(*shape, dtype="float32", place=None, data=0, order=None, dynamic=False, name="", external=False) -> Table:
    """`place` is an arena and an offset, and `data` what Program.constant or Program.initial_value gave."""
    body: Table = {0: np.int8(TYPES[dtype]), 2: indices(shape), 3: bytes(order or range(len(shape)))}
    body |= {5: np.uint32(data), 8: np.int8(dynamic), 9: {1: name, 2: np.int8(external)}}
    if place:
        body[6] = {0: np.uint32(place[0]), 1: np.uint32(place[1])}
    return union(5, body)


def scalar(value: bool | int | float | str) -> Table:
    tag, kind = {int: (2, np.int64), bool: (3, np.uint8), float: (4, np.float64), str: (6, str)}[type(value)]
    return union(tag, {0: kind(value)})


@dataclass
class Call:
    blob: bytes
    arguments: list[int]
    specs: dict[str, bytes] = field(default_factory=lambda: {"device": b"CPU"})
    delegate: str = "OpenvinoBackend"


@dataclass
class Kernel:
    name: str
    arguments: list[int]


class Program:
    """With `inline`, it has no extended header, and keeps blobs and constants inside the FlatBuffer."""

    def __init__(self, inline: bool = False) -> None:
        self.inline = inline
        self.methods: list[Table] = []
        self.parts: list[bytes] = []
        self.constants = [b""]
        self.initial_values = [b""]
        self.named: list[Table] = []

    def part(self, content: bytes) -> np.uint32:
        if content not in self.parts:
            self.parts.append(content)
        return np.uint32(self.parts.index(content))

    def constant(self, array: np.ndarray) -> int:
        self.constants.append(array.tobytes())
        return len(self.constants) - 1

    def initial_value(self, array: np.ndarray) -> int:
        self.initial_values.append(array.tobytes())
        return len(self.initial_values) - 1

    def name_data(self, key: str, content: bytes) -> None:
        self.named.append({0: key, 1: self.part(content)})

    def method(self, name: str, values: list[Table], inputs, outputs, *steps: Call | Kernel | Table) -> "Program":
        operators: list[Table] = []
        delegates: list[Table] = []
        instructions = []
        for step in steps:
            if isinstance(step, Call):
                instructions.append(union(2, {0: np.int32(len(delegates)), 1: indices(step.arguments)}))
                specs = [{0: key, 1: value} for key, value in step.specs.items()]
                delegates.append(
                    {0: step.delegate, 1: {0: np.int8(not self.inline), 1: self.part(step.blob)}, 2: specs}
                )
            elif isinstance(step, Kernel):
                instructions.append(union(1, {0: np.int32(len(operators)), 1: indices(step.arguments)}))
                operators.append(dict(enumerate(step.name.split("."))))
            else:
                instructions.append(step)
        ports = {3: indices(inputs), 4: indices(outputs)}
        self.methods.append({0: name, 2: values, 5: [{2: instructions}], 6: operators, 7: delegates} | ports)
        return self

    def pack(self, items: list[bytes]) -> Table:
        offsets = np.cumsum([0, *map(len, items[:-1])]).astype(np.uint64)
        return {0: self.part(b"".join(items)), 1: offsets}

    def to_bytes(self) -> bytes:
        root: Table = {1: self.methods}
        area = b""
        if self.inline:
            root |= {2: [{0: item} for item in self.constants], 3: [{0: item} for item in self.parts]}
        else:
            root |= {5: self.pack(self.constants), 6: [self.pack(self.initial_values)], 7: self.named}
            segments = []
            for part in self.parts:
                area += bytes(-len(area) % ALIGNMENT)
                segments.append({0: np.uint64(len(area)), 1: np.uint64(len(part))})
                area += part
            root[4] = segments
        builder = flatbuffers.Builder()
        builder.Finish(build(builder, root), b"ET12")
        tables = bytes(builder.Output())
        return tables if self.inline else add_segments(tables, area)


def add_segments(tables: bytes, area: bytes) -> bytes:
    header_size = 32
    size = len(tables) + header_size
    start = size + -size % ALIGNMENT
    root = int.from_bytes(tables[:4], "little") + header_size
    head = struct.pack("<I4s4sIQQQ", root, b"ET12", b"eh00", header_size, size, start, len(area))
    return (head + tables[8:]).ljust(start, b"\0") + area


def sample(inline: bool = False) -> bytes:
    """Has some of everything that the reader knows, around a blob that is only a mark."""
    program = Program(inline)
    blob = b"RR_UPCVO" + struct.pack("<IQ", 1, 11) + b"ov=2026.5.1"
    first = 0 if inline else program.initial_value(np.ones(2, "f4"))
    state = tensor(2, place=(2, 0), data=first, name="total")
    weight = tensor(2, data=program.constant(np.ones(2, "f4")))
    values = [tensor(2, place=(1, 0)), state, weight, tensor(2, place=(1, 16)), scalar(False)]
    program.method("forward", values, [0], [3], Call(blob, [0, 1, 2, 3]), Kernel("aten::copy_", [1, 3, 4, 1]))
    program.method("other", [tensor(4, dynamic=True)], [0], [0], Kernel("aten::abs.out", [0, 0]))
    program.method("facts", [scalar(7), scalar(0.5), scalar("text")], [], [0, 1, 2])
    program.name_data("table", b"named")
    return program.to_bytes()
