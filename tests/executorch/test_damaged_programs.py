"""A damaged program gives an error, never a crash."""

import struct

import pytest
from cli.driver import ERROR
from cli.models import write
from formats.test_damaged_files import count_errors, cuts, mutations

from executorch import pte


@pytest.mark.parametrize("inline", [False, True])
def test_a_cut_program_is_said_to_be_cut(rabbet, inline):
    rabbet("inspect", write("model.pte", pte.sample(inline)))
    for content in cuts(pte.sample(inline).rstrip(b"\0"), 100):
        assert "cut short" in rabbet.error("inspect", write("model.pte", content)), len(content)


@pytest.mark.parametrize("inline", [False, True])
def test_a_changed_program_is_described_or_refused(rabbet, inline):
    changed = mutations(pte.sample(inline), 200)
    assert count_errors(rabbet("inspect", write("model.pte", content), codes=[0, ERROR]) for content in changed) > 20


def test_shared_tables_cannot_multiply_the_work(rabbet):
    builder = pte.flatbuffers.Builder()

    def table_of_repeats(slot: int, item: int, count: int) -> int:
        builder.StartVector(4, count, 4)
        for _ in range(count):
            builder.PrependUOffsetTRelative(item)
        vector = builder.EndVector()
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        return builder.EndObject()

    method = table_of_repeats(2, pte.build(builder, pte.tensor(2)), 20_000)
    builder.Finish(table_of_repeats(1, method, 4000), b"ET12")
    assert "damaged" in rabbet.error("inspect", write("model.pte", bytes(builder.Output())))


def root_vtable(content: bytes) -> int:
    (root,) = struct.unpack_from("<I", content)
    return root - struct.unpack_from("<i", content, root)[0]


def test_a_vtable_may_state_the_size_of_a_smaller_table_that_shares_it(rabbet):
    content = bytearray(pte.sample(inline=True))
    whole = rabbet.json("inspect", write("model.pte", bytes(content)))
    struct.pack_into("<H", content, root_vtable(content) + 2, 4)
    assert rabbet.json("inspect", write("model.pte", bytes(content))) == whole


def test_a_field_beyond_the_file_is_damage(rabbet):
    content = bytearray(pte.sample(inline=True))
    struct.pack_into("<H", content, root_vtable(content) + 6, len(content))
    assert "damaged" in rabbet.error("inspect", write("model.pte", bytes(content)))
