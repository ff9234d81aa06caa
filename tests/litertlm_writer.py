"""Writes LiteRT-LM bundles, and takes them apart."""

import struct
import zlib
from dataclasses import dataclass, field

import flatbuffers

TFLITE, SENTENCEPIECE, SETTINGS, HUGGING_FACE, WEIGHTS = 3, 4, 5, 6, 7
STRING_VALUE = 9


@dataclass
class Section:
    kind: int
    content: bytes
    properties: dict[str, str] = field(default_factory=dict)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def message(*fields: tuple[int, int | float | str | bytes]) -> bytes:
    """Protobuf, from pairs of a field's number and its value."""
    written = b""
    for number, value in fields:
        if isinstance(value, int):
            written += varint(number << 3) + varint(value)
        elif isinstance(value, float):
            written += varint(number << 3 | 5) + struct.pack("<f", value)
        else:
            content = value.encode() if isinstance(value, str) else value
            written += varint(number << 3 | 2) + varint(len(content)) + content
    return written


def token(given: str | list[int]) -> bytes:
    return message((2, given)) if isinstance(given, str) else message((1, message(*((1, each) for each in given))))


def deflated(text: bytes, size: int | None = None) -> Section:
    return Section(HUGGING_FACE, struct.pack("<Q", len(text) if size is None else size) + zlib.compress(text))


def bundle(*sections: Section, major: int = 1, alignment: int = 16384) -> bytes:
    builder = flatbuffers.Builder()

    def table(*slots: tuple[str, int]) -> int:
        builder.StartObject(len(slots))
        for slot, (kind, value) in enumerate(slots):
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return builder.EndObject()

    def link(offset: int) -> tuple[str, int]:
        return "UOffsetTRelative", offset

    def vector(items: list[int]) -> tuple[str, int]:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return link(builder.EndVector())

    def pair(key: str, value: str) -> int:
        holder = table(link(builder.CreateString(value)))
        return table(link(builder.CreateString(key)), ("Uint8", STRING_VALUE), link(holder))

    body, tables = bytes(alignment), []
    for section in sections:
        body += bytes(-len(body) % alignment)
        pairs = vector([pair(*item) for item in section.properties.items()])
        places = ("Uint64", len(body)), ("Uint64", len(body) + len(section.content))
        tables.append(table(pairs, *places, ("Uint8", section.kind)))
        body += section.content
    builder.Finish(table(link(table(vector([]))), link(table(vector(tables)))))
    header = bytes(builder.Output())
    start = b"LITERTLM" + struct.pack("<IIIIQ", major, 7, 0, 0, 32 + len(header)) + header
    assert len(start) <= alignment
    return start + body[len(start) :]


def sections_of(content: bytes, listing: list[dict]) -> dict[str, Section]:
    """Takes the sections that `rabbet inspect` lists, and gives each under its model type or else its type."""
    kinds = {"tflite": TFLITE, "sentencepiece_tokenizer": SENTENCEPIECE, "llm_metadata": SETTINGS}
    kinds |= {"huggingface_tokenizer": HUGGING_FACE}
    return {
        item["properties"].get("model_type", item["type"]): Section(
            kinds[item["type"]], content[item["offset"] :][: item["bytes"]], item["properties"]
        )
        for item in listing
        if item["type"] in kinds
    }
