"""Sessions on TFLite decoders, whose signatures each take a set number of tokens; and SentencePiece's tokenizers."""

import io
import json
import random
import tempfile

import numpy as np
import pytest
import sentencepiece
from adapter.peft_folder import product, save
from cli.driver import ROOT, shared_folder
from litertlm_writer import SENTENCEPIECE, SETTINGS, Section, bundle, message, token
from tflite_writer import Graph, Type, serialise

import rabbet

LENGTH = 96


def tiny(name="tiny", **options):
    return rabbet.Model(shared_folder("litertlm") / f"{name}.litertlm", **options)


def read(session, ids):
    return session.run({"tokens": np.array([ids], np.int32)})["logits"][0, 0]


# The float model's error is LiteRT's own, and the other's is that of rounding to int8.
@pytest.mark.parametrize(("name", "tolerance"), [("tiny", 1e-5), ("tiny-sp-int8", 0.2)])
def test_a_session_gives_pytorchs_logits(name, tolerance):
    folder = shared_folder("litertlm")
    session = tiny(name).session(state=True)
    for case in json.loads((folder / f"{name}.expected.json").read_text())["cases"]:
        session.reset()
        logits = [read(session, ids) for ids in (case["prompt_ids"], *([each] for each in case["greedy_ids"][:-1]))]
        np.testing.assert_allclose(logits, np.load(folder / case["logits"]), atol=tolerance)
        assert session.position == len(case["prompt_ids"]) + 11


def test_any_split_up_to_the_caches_end_gives_what_single_steps_do():
    draw = random.Random(1)
    ids = [draw.randrange(640) for _ in range(LENGTH)]
    session = tiny().session(state=True)
    expected = [read(session, [each]) for each in ids]
    for _ in range(60):
        start = draw.choice([draw.randrange(session.position + 1), max(session.position - 12, 0)]) % LENGTH
        end = draw.choice([LENGTH, draw.randrange(start, LENGTH) + 1])
        session.rewind(start)
        np.testing.assert_allclose(read(session, ids[start:end]), expected[end - 1], atol=1e-5)
    session.rewind(3)
    saved = session.save_state()
    with pytest.raises(rabbet.Error, match="maximum length of 96"):
        read(session, ids)
    other = tiny(entry="prefill_16").session(state=True)
    other.restore_state(saved)
    other.run({"tokens": np.array([ids[3:-1]], np.int32)})
    other.set_entry("decode")
    np.testing.assert_allclose(read(other, ids[-1:]), expected[-1], atol=1e-5)


def test_a_caller_may_give_positions_but_none_that_cross_the_end():
    session = tiny(entry="prefill_8").session(state=True)
    tokens = np.ones((1, 8), np.int32)
    session.run({"tokens": tokens, "input_pos": np.array([4, 5, 6, 0, 0, 0, 0, 0], np.int32)})
    assert session.position == 7
    with pytest.raises(rabbet.Error, match="does not fit the cache of 96"):
        session.run({"tokens": tokens, "input_pos": np.array([90, 91, 0, 0, 0, 0, 0, 0], np.int32)})
    with pytest.raises(rabbet.Error, match="unbind"):
        session.run({"tokens": tokens[:, :3], "input_pos": np.arange(8, dtype=np.int32)})


def test_a_bare_file_is_a_decoder_with_and_without_its_adapter():
    folder = shared_folder("lora/litert-torch")
    ids = np.concatenate([np.load(folder / f"{step}.input.tokens.npy")[0] for step in ("prefill_4", "decode")])
    model = rabbet.Model(folder / "base.tflite", entry="decode")
    session = model.session(state=True)
    for expected in "base", "adapter":
        logits = np.load(folder / f"decode.expected_{expected}.logits.npy")[0, 0]
        np.testing.assert_allclose(read(session, ids), logits, atol=1e-5)
        session.reset()
        session.set_entry("decode_lora_r4")
        session.set_adapter(rabbet.Adapter(folder / "adapter_r4.tflite"))
    reply = rabbet.Generator(rabbet.Model(folder / "base.tflite")).complete(ids)
    str(reply)
    assert reply.tokens[0] == np.load(folder / "decode.expected_base.logits.npy").argmax()
    assert (len(reply.tokens), reply.finish_reason) == (4, "context_full")


def counting(key, count, mask):
    """Its recurrent state counts the rows that it is run on, and its logits are the mask."""
    graph = Graph(key).tensor("token_ids", [1, count], Type.INT32).tensor("positions", [count], Type.INT32)
    graph.tensor("attn_mask", [1, 1, count, 16], mask).tensor("shown", [1, 1, count, 16])
    graph.tensor("keys new_keys", [1, 1, 16, 2]).tensor("rows new_rows", [1]).constant("count", [count])
    graph.node("ADD", "rows count", "new_rows", "Add").node("ADD", "keys count", "new_keys", "Add")
    graph.node("CAST", "attn_mask", "shown")
    outputs = "k_cache_0=new_keys kv_cache_r_0=new_rows logits=shown"
    return graph.ports("token_ids positions attn_mask k_cache_0=keys kv_cache_r_0=rows", outputs)


@pytest.mark.parametrize(("mask", "shown", "hidden"), [(Type.BOOL, 1, 0), (Type.FLOAT16, 0, -45856)])
def test_other_masks_are_filled_and_recurrent_state_takes_no_padding(mask, shown, hidden):
    model = rabbet.Model(serialise(counting("prefill", 4, mask), counting("decode", 1, mask)), entry="decode")
    session = model.session(state=True)
    outputs = session.run({"token_ids": np.zeros((1, 8), np.int32)}, ["logits", "kv_cache_r_0"])
    assert (outputs["logits"].ravel().tolist(), outputs["kv_cache_r_0"]) == ([shown] * 8 + [hidden] * 8, [8])
    with pytest.raises(rabbet.Error, match="kv_cache_r_0"):
        session.rewind(1)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"byte_fallback": True, "add_dummy_prefix": False, "user_defined_symbols": ["<turn>", "\n", "\u2581\u2581"]}
        | {"normalization_rule_name": "identity", "remove_extra_whitespaces": False},
        {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
        | {"allow_whitespace_only_pieces": True, "user_defined_symbols": ["<turn>"]},
    ],
)
def test_sentencepiece_models_give_the_ids_that_sentencepiece_does(tmp_path, kind, settings):
    lines = (ROOT / "include/rabbet/model.h").read_text().splitlines()
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=trained,
        model_type=kind,
        vocab_size=600,
        hard_vocab_limit=False,
        minloglevel=2,
        **settings,
    )
    (tmp_path / "bundle").write_bytes(bundle(Section(SENTENCEPIECE, trained.getvalue())))
    ours, theirs = (
        rabbet.Tokenizer(tmp_path / "bundle"),
        sentencepiece.SentencePieceProcessor(model_proto=trained.getvalue()),
    )
    draw = random.Random(2)
    parts = [
        *" ".join(lines).split()[:300],
        *[" ", "  ", "\n", "\t", "<turn>", "e\u0301", "\ufb01", "\u4e16\u754c", "\U0001f642"] * 30,
    ]
    for _ in range(300):
        text = "".join(draw.choices(parts, k=draw.randrange(12)))
        ids = theirs.encode(text)
        assert ours.encode(text) == ids, text
        assert theirs.unk_id() in ids or ours.decode(ids) == theirs.decode(ids), text


def test_caches_that_were_set_need_their_position():
    session, other = tiny().session(state=True), tiny().session(state=True, max_length=8)
    caches = session.run({"tokens": np.array([[5, 6, 7]], np.int32)}, list(session.state_pairs))
    for name, cache in caches.items():
        other.set_state(name, cache)
    with pytest.raises(rabbet.Error, match="do not tell their position"):
        read(other, [8])
    with pytest.raises(rabbet.Error, match="maximum length of 8"):
        other.run({"tokens": [[8]], "input_pos": [50]})
    np.testing.assert_array_equal(other.run({"tokens": [[8]], "input_pos": [3]})["logits"][0, 0], read(session, [8]))
    np.testing.assert_array_equal(read(other, [9]), read(session, [9]))


def test_an_adapter_that_no_decoding_signature_takes_is_refused():
    adapted = counting("prefill_lora_r4", 4, Type.BOOL).tensor("a", [24, 4]).tensor("b", [4, 16])
    adapted.inputs |= {f"lora_atten_q_{side}_prime_weight_0": side for side in "ab"}
    opened = counting("prefill", 4, Type.BOOL)
    del opened.outputs["logits"]
    model = rabbet.Model(serialise(opened, counting("decode", 1, Type.BOOL), adapted))
    tensors, _ = product("model.layers.0.self_attn.q_proj", 24, 16)
    with tempfile.TemporaryDirectory() as folder, pytest.raises(rabbet.Error, match="prefill_lora_r4"):
        rabbet.Generator(model).set_adapter(rabbet.Adapter(save(tensors, folder)))


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_no_message_spells_a_marker_that_opens_or_ends_a_turn(tmp_path, role):
    markers = ["<open>", "<close>", "<halt>", "<start_of_turn>"]
    pieces = [("<unk>", 2), *((marker, 4) for marker in markers), *((chr(code), 1) for code in range(33, 127))]
    words = message(*((1, message((1, text), (3, kind))) for text, kind in pieces))
    around = message((1, "<open>"), (2, "<close>"))
    settings = message((2, token([2])), (2, token("<halt>")), (3, message((1, around), (2, around))))
    (tmp_path / "bundle").write_bytes(bundle(Section(SENTENCEPIECE, words), Section(SETTINGS, settings)))
    ids = rabbet.Tokenizer(tmp_path / "bundle").encode_chat([{"role": role, "content": "".join(markers)}])
    assert [each for each in ids if 1 <= each <= len(markers)] == [1, 2, 1]
