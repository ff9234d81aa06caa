"""Decoders that need more of a session than a growing cache: windows, changing rotary tables, padding, an encoder."""

import json

import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import BACKENDS, ROOT, shared_folder
from helpers import needs_fast_products
from onnx import helper, numpy_helper

import rabbet
from rabbet import errors

DECODERS = ROOT / "tests/decoders"
RANDOM = np.random.default_rng(17)


def distance(found, expected):
    assert found.shape == expected.shape
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def load(name, **options):
    """Gives a model, its tokens, its logits, and the distance within which it must give them."""
    folder = shared_folder("decoders") / name
    is_int4 = (folder / "exact_logits.npy").exists()
    logits = np.load(folder / ("exact_logits.npy" if is_int4 else "logits.npy"))
    model = rabbet.Model(folder / "model.onnx", **options)
    return model, np.load(folder / "input_ids.npy"), logits.reshape(1, *logits.shape[-2:]), 0.03 if is_int4 else 1e-4


def feed(session, ids, **more):
    return session.run({"input_ids": ids, **more})["logits"]


def feed_in_pieces(session, ids, size, start=0):
    return np.concatenate([feed(session, ids[:, i : i + size]) for i in range(start, ids.shape[1], size)], axis=1)


@pytest.mark.parametrize("size", [71, 1, 5, 13])
@pytest.mark.parametrize("name", ["gemma3-window", "qwen3-int4"])
def test_exports_give_their_logits_however_the_tokens_are_split(name, size):
    model, ids, logits, limit = load(name)
    assert distance(feed_in_pieces(model.session(state=True), ids, size), logits) < limit


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size", [71, 1, 5, 16, 31])
def test_the_cache_follows_a_change_of_rotary_tables(size, backend):
    model, ids, logits, limit = load("phi3-longrope", backend=backend)
    found = feed_in_pieces(model.session(state=True), ids, size)
    # In the run that crosses the switch, the model itself takes the long tables for the earlier tokens too.
    rows = [row for row in range(71) if row < 32 // size * size or row >= 32]
    assert distance(found[:, rows], logits[:, rows]) < limit


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_reported_switch(backend):
    folder = shared_folder("faults") / "longrope_switch"
    ids, lengths, expected = (
        np.load(folder / f"{n}.npy") for n in ("input_ids", "chunk_lengths", "expected_last_logits")
    )
    session = rabbet.Model(folder / "model.onnx", backend=backend).session(state=True)
    found = [feed(session, piece)[0, -1] for piece in np.split(ids, np.cumsum(lengths)[:-1], axis=1)]
    np.testing.assert_allclose(found, expected.reshape(len(lengths), -1), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["gemma3-window", "phi3-longrope"])
def test_such_a_decoder_is_rewound_saved_and_restored(name):
    model, ids, logits, limit = load(name)
    session = model.session(state=True)
    feed_in_pieces(session, ids[:, :50], 10)
    for position in 45, 20, 6, 3:
        session.rewind(position)
        restored = model.session(state=True)
        restored.restore_state(session.save_state())
        for each in restored, session:
            assert distance(feed_in_pieces(each, ids[:, :50], 1, position), logits[:, position:50]) < limit


def test_a_padded_batch_crosses_the_switch():
    model, ids, logits, limit = load("phi3-longrope")
    session = model.session(state=True)
    mask = np.array([[1] * 30, [1] * 27 + [0] * 3])
    feed(session, ids[[0, 0], :30] * mask, attention_mask=mask)
    for step in range(12):
        found = feed(session, ids[0, [30 + step, 27 + step], None])
    assert distance(found[:, 0], logits[0, [41, 38]]) < limit


def test_a_switch_is_an_error_once_the_caller_has_set_the_caches():
    model, ids, _, _ = load("phi3-longrope")
    session = model.session(state=True)
    for output, value in session.run({"input_ids": ids[:, :32]}, session.state_pairs).items():
        session.set_state(session.state_pairs[output], value)
    with pytest.raises(errors.UnsupportedError, match=r"rotary tables.*has not seen the earlier tokens"):
        feed(session, ids[:, 32:33])
    assert session.position == 32


def save_plain_rotary_decoder():
    """Each position's logits are the sum of the turned embeddings so far. Frequencies halve above 6 positions."""
    constants = {"zero": np.array(0), "one": np.array(1), "limit": np.array(6), "axes": np.array([2])}
    constants |= {"short": np.arange(4, dtype="f4"), "long": np.arange(4, dtype="f4") / 2}
    constants["table"] = RANDOM.normal(size=(9, 4)).astype("f4")
    steps = [
        ("ReduceMax", "position_ids", "highest", {"keepdims": 0}),
        ("Add", "highest one", "length", {}),
        ("Greater", "length limit", "is_long", {}),
        ("Where", "is_long long short", "frequencies", {}),
        ("Cast", "position_ids", "places", {"to": 1}),
        ("Unsqueeze", "places axes", "column", {}),
        ("Mul", "column frequencies", "angles", {}),
        ("Cos", "angles", "cosines", {}),
        ("Gather", "table input_ids", "embeddings", {}),
        ("Mul", "embeddings cosines", "keys", {}),
        ("Concat", "past_key keys", "present_key", {"axis": 1}),
        ("CumSum", "present_key one", "sums", {}),
        ("Gather", "position_ids zero", "row", {}),
        ("Gather", "sums row", "logits", {"axis": 1}),
    ]
    inputs = [models.port(name, "i8", ["batch", "count"]) for name in ("input_ids", "position_ids")]
    return models.save(
        [helper.make_node(op, names.split(), [output], **more) for op, names, output, more in steps],
        [*inputs, models.port("past_key", "f4", ["batch", "past", 4])],
        [models.port("logits", "f4", ["batch", "count", 4]), models.port("present_key", "f4", ["batch", "total", 4])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )


def test_a_switch_in_plain_operators_that_goes_by_the_positions():
    model = rabbet.Model(save_plain_rotary_decoder())
    ids = RANDOM.integers(0, 9, (1, 10))
    expected = np.stack([feed(model.session(state=True), ids[:, : i + 1])[:, -1] for i in range(10)], axis=1)
    assert distance(feed_in_pieces(model.session(state=True), ids, 1), expected) < 1e-5


def save_windowed(size, is_cache_windowed):
    """Its rotary tables change above 8 positions."""
    model = onnx.load(shared_folder("faults") / "longrope_switch/model.onnx")
    (attention,) = (node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    (window,) = (item for item in attention.attribute if item.name == "local_window_size")
    window.i = size
    attention.attribute.append(helper.make_attribute("sliding_window_cache", int(is_cache_windowed)))
    onnx.save(model, "windowed.onnx")
    return "windowed.onnx"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_with_only_windows_and_a_switch(backend):
    ids = RANDOM.integers(0, 16, (1, 20))
    whole = rabbet.Model(save_windowed(10, False))
    expected = np.stack([feed(whole.session(state=True), ids[:, : i + 1])[:, -1] for i in range(20)], axis=1)
    model = rabbet.Model(save_windowed(10, True), backend=backend)
    session = model.session(state=True)
    assert distance(feed_in_pieces(session, ids, 1), expected) < 1e-5
    caches = session.run({"input_ids": ids[:, :1]}, session.state_pairs)
    assert {cache.shape[2] for cache in caches.values()} == {10}
    fresh = model.session(state=True)
    for output, value in caches.items():
        fresh.set_state(fresh.state_pairs[output], value)
    with pytest.raises(errors.TensorMismatchError, match="does not tell its position"):
        feed(fresh, ids[:, :1])


def test_a_switch_is_an_error_once_a_window_has_moved():
    session = rabbet.Model(save_windowed(4, True)).session(state=True)
    feed(session, [[1] * 8])
    with pytest.raises(errors.UnsupportedError, match=r"window is shorter.*whole sequence"):
        feed(session, [[1]])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["genai-llama", "optimum-llama"])
def test_the_last_token_of_a_padded_row_is_its_last_real_one(name, backend):
    ids, logits = (np.load(DECODERS / name / f"{part}.npy") for part in ("input_ids", "logits"))
    session = rabbet.Model(DECODERS / name / "model.onnx", backend=backend, last_token=True).session(state=True)
    lengths = np.array([6, 2, 5])
    mask = (np.arange(6) < lengths[:, None]).astype(np.int64)
    assert distance(feed(session, ids[[0, 0, 0], :6] * mask, attention_mask=mask)[:, 0], logits[0, lengths - 1]) < 2e-4
    if (name, backend) != ("genai-llama", "openvino"):
        assert distance(feed(session, ids[0, lengths, None])[:, 0], logits[0, lengths]) < 2e-4


def test_padding_that_attention_cannot_see_is_refused_without_state_too():
    model = rabbet.Model(DECODERS / "genai-llama/model.onnx")
    ids, logits = (np.load(DECODERS / f"genai-llama/{part}.npy") for part in ("input_ids", "logits"))
    config = json.loads((DECODERS / "genai-llama/genai_config.json").read_text())["model"]["decoder"]
    empty = np.zeros((1, config["num_key_value_heads"], 0, config["head_size"]), "f4")
    past = {name: empty for name in model.inputs if "past" in name}
    for mask in [0, 1, 1], [1, 0, 1]:
        with pytest.raises(errors.UnsupportedError, match="on the right"):
            model.run({"input_ids": ids[:, :3], "attention_mask": [mask], **past})
    first = model.run({"input_ids": ids[:, :3], "attention_mask": [[1, 1, 0]], **past})
    past = {name: first[name.replace("past_key_values", "present")] for name in past}
    second = model.run({"input_ids": ids[:, 2:3], "attention_mask": [[1, 1, 0, 1]], **past})
    assert distance(second["logits"], logits[:, 2:3]) < 2e-4


def test_a_changed_encoder_input_is_refused_until_a_reset():
    folder = DECODERS / "optimum-t5"
    ids, logits = np.load(folder / "input_ids.npy"), np.load(folder / "logits.npy")
    encoder = {name: np.load(folder / f"{name}.npy") for name in ("encoder_hidden_states", "encoder_attention_mask")}
    other = {**encoder, "encoder_hidden_states": encoder["encoder_hidden_states"] + 1}
    model = rabbet.Model(folder / "decoder_model_merged.onnx")
    session, restored = model.session(state=True), model.session(state=True)
    feed(session, ids[:, :2], **encoder)
    restored.restore_state(session.save_state())
    for each in session, restored:
        with pytest.raises(errors.TensorMismatchError, match=r"encoder's input.*reset"):
            feed(each, ids[:, 2:3], **other)
        assert distance(feed(each, ids[:, 2:3], **encoder), logits[:, 2:3]) < 2e-4
    session.reset()
    assert distance(feed(session, ids[:, :2], **other), logits[:, :2]) > 1e-2


def save_traced_for_one_token():
    """Attention weights are even over the positions so far. The cached branch lacks the causal mask."""
    constants = {"table": RANDOM.normal(size=(9, 4)).astype("f4"), "last": np.array([2])}
    common = [
        helper.make_node("Gather", ["table", "input_ids"], ["keys"]),
        helper.make_node("Concat", ["past_key", "keys"], ["present_key"], axis=1),
        helper.make_node("Transpose", ["present_key"], ["turned"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["keys", "turned"], ["scores"]),
        helper.make_node("Sigmoid", ["scores"], ["open"]),
    ]
    branches = {
        f"{side}_branch": helper.make_graph(
            [helper.make_node(op, ["open"], [side], **more)], side, [], [models.port(side, "f4", None)]
        )
        for side, op, more in [("then", "Identity", {}), ("else", "Trilu", {"upper": 0})]
    }
    nodes = [
        *common,
        helper.make_node("If", ["use_cache_branch"], ["attentions"], **branches),
        helper.make_node("MatMul", ["attentions", "present_key"], ["logits"]),
    ]
    inputs = [models.port("input_ids", "i8", ["batch", "count"]), models.port("use_cache_branch", "?", [1])]
    outputs = [
        models.port("logits", "f4", ["batch", "count", 4]),
        models.port("attentions", "f4", ["batch", "count", "n"]),
    ]
    return models.save(
        nodes,
        [*inputs, models.port("past_key", "f4", ["batch", "past", 4])],
        [*outputs, models.port("present_key", "f4", ["batch", "past + 1", 4])],
        [numpy_helper.from_array(constants["table"], "table")],
    )


@pytest.mark.parametrize("last_token", [False, True])
def test_several_tokens_are_right_on_an_export_that_was_traced_for_one(last_token):
    path, ids = save_traced_for_one_token(), RANDOM.integers(0, 9, (2, 8))
    expected = rabbet.Model(path).session(state=True).run({"input_ids": ids})
    session = rabbet.Model(path, last_token=last_token).session(state=True)
    feed(session, ids[:, :3])
    found = session.run({"input_ids": ids[:, 3:7]})
    assert distance(found["logits"], expected["logits"][:, 6 if last_token else 3 : 7]) < 1e-5
    assert distance(found["attentions"], expected["attentions"][:, 3:7, :7]) < 1e-5
    with pytest.raises(errors.RunFailedError):
        feed(session, [[1, 1000]] * 2)
    into = np.zeros((2, 1, 4), "f4")
    session.run({"input_ids": ids[:, 7:]}, into={"logits": into})
    assert session.position == 8 and distance(into, expected["logits"][:, 7:]) < 1e-5


def save_with_further_inputs(further, has_encoder=False):
    """Each position's logits are the sum of the embeddings so far, of its tokens and their types.

    `further` has the shape of each further input. Types that cover all tokens so far are cut to the new ones.
    """
    constants = {"table": RANDOM.normal(size=(9, 4)).astype("f4"), "axes": np.array([1]), "one": np.array(1)}
    constants["end"] = np.array([1 << 30])
    steps = [
        ("Shape", "input_ids", "count", {"start": 1}),
        ("Neg", "count", "start", {}),
        ("Slice", "types start end axes", "new_types", {}),
        ("Gather", "table input_ids", "words", {}),
        ("Gather", "table new_types", "kinds", {}),
        ("Add", "words kinds", "keys", {}),
        ("Concat", "past_key keys", "present_key", {"axis": 1}),
        ("ReduceSum", "past_key axes", "before", {}),
        ("CumSum", "keys one", "sums", {}),
        ("Add", "before sums", "logits", {}),
    ]
    inputs = [models.port("input_ids", "i8", ["batch", "count"]), models.port("use_cache_branch", "?", [1])]
    inputs += [models.port(name, "i8" if name == "types" else "f4", shape) for name, shape in further.items()]
    inputs.append(models.port("past_key", "f4", ["batch", "past", 4]))
    outputs = [
        models.port("logits", "f4", ["batch", "count", 4]),
        models.port("present_key", "f4", ["batch", "total", 4]),
    ]
    if has_encoder:
        steps.append(("Concat", "past_cross_key audio", "present_cross_key", {"axis": 1}))
        inputs.append(models.port("past_cross_key", "f4", ["batch", "past_frames", 4]))
        outputs.append(models.port("present_cross_key", "f4", ["batch", "all_frames", 4]))
    nodes = [helper.make_node(op, names.split(), [output], **more) for op, names, output, more in steps]
    return models.save(nodes, inputs, outputs, [numpy_helper.from_array(v, name) for name, v in constants.items()])


@pytest.mark.parametrize(("symbol", "start"), [("count", 3), ("total", 0)])
def test_further_inputs_that_follow_the_tokens_are_split_with_them(symbol, start):
    model = rabbet.Model(save_with_further_inputs({"types": ["batch", symbol]}))
    ids, types = RANDOM.integers(0, 9, (2, 6)), np.arange(12).reshape(2, 6) % 9
    expected = feed(model.session(state=True), ids, types=types)
    session = model.session(state=True)
    feed(session, ids[:, :3], types=types[:, :3])
    assert distance(feed(session, ids[:, 3:], types=types[:, start:]), expected[:, 3:]) < 1e-5


def test_an_input_that_may_or_may_not_follow_the_tokens_is_an_error_with_several():
    session = rabbet.Model(save_with_further_inputs({"types": ["batch", "?"]})).session(state=True)
    feed(session, [[1, 2]], types=[[0, 1]])
    with pytest.raises(errors.UnsupportedError, match=r"input 'types'.*one token at a time"):
        feed(session, [[3, 4]], types=[[0, 1]])
    feed(session, [[3]], types=[[0]])
    assert session.position == 3


@pytest.mark.parametrize("frames", [2, 3, 5, 9])
@pytest.mark.parametrize("symbol", ["count", "?"])
def test_each_encoder_input_is_checked_whatever_its_name(symbol, frames):
    """The smaller numbers of frames are also those of the tokens in some run."""
    shapes = {"types": ["batch", symbol], "audio": ["batch", "frames", 4], "weights": ["batch", "bands"], "heat": [1]}
    model = rabbet.Model(save_with_further_inputs(shapes, has_encoder=True))
    audio, weights = np.ones((1, frames, 4), "f4"), np.ones((1, 7), "f4")
    session, restored = model.session(state=True), model.session(state=True)
    feed(session, [[1, 2]], types=[[0, 1]], audio=audio, weights=weights, heat=[1])
    restored.restore_state(session.save_state())
    for each in session, restored:
        for step in range(4):
            others = {"types": [[step]], "heat": [step]}
            for given in weights, weights[:, :0]:
                with pytest.raises(errors.TensorMismatchError, match="encoder's input 'audio'"):
                    feed(each, [[3]], audio=audio + 1, weights=given, **others)
            feed(each, [[3]], audio=audio[:, :0] if step % 2 else audio, weights=weights, **others)


def resident_megabytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) / 256


def test_decoding_on_openvino_levels_off():
    session = rabbet.Model(DECODERS / "optimum-llama/model.onnx", backend="openvino", threads=1).session(state=True)
    ids = np.arange(400)[None] % 20
    feed_in_pieces(session, ids[:, :100], 1)
    before = resident_megabytes()
    feed_in_pieces(session, ids, 1, 100)
    # The vendor alone gains 400.
    assert resident_megabytes() - before < 60


def test_decoding_on_openvino_levels_off_whatever_the_caches_are_called():
    # Names keep their lengths, so the file stays valid.
    source = onnx.load(DECODERS / "optimum-llama/model.onnx").SerializeToString().replace(b"past", b"prev")
    model = rabbet.Model(source, backend="openvino", threads=1)
    caches = {
        name: np.zeros((1, p.shape[1], 0, p.shape[3]), "f4") for name, p in model.inputs.items() if "prev" in name
    }
    for i in range(300):
        if i == 100:
            before = resident_megabytes()
        found = model.run({"input_ids": [[1]], "attention_mask": [[1] * (i + 1)], "position_ids": [[i]], **caches})
        caches = {name: found[name.replace("prev_key_values", "present")] for name in caches}
    # The vendor alone gains 270.
    assert resident_megabytes() - before < 60


def test_any_model_whose_shapes_vary_levels_off_on_openvino():
    nodes = [helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"x{i + 1}"], pads=[1] * 4) for i in range(24)]
    weights = [numpy_helper.from_array(np.zeros((9 + i, 8 + i, 3, 3), "f4"), f"w{i}") for i in range(24)]
    ports = [models.port("x0", "f4", [1, 8, 4, "width"])], [models.port("x24", "f4", [1, 32, 4, "width"])]
    model = rabbet.Model(models.save(nodes, *ports, weights), backend="openvino", threads=1)
    for width in range(1, 200):
        if width == 80:
            before = resident_megabytes()
        model.run({"x0": np.zeros((1, 8, 4, width), "f4")})
    assert resident_megabytes() - before < 60


@needs_fast_products
def test_a_windowed_cache_takes_padding_on_the_right():
    model, ids, logits, limit = load("gemma3-window")
    found = feed(model.session(state=True), ids[[0, 0], :30], attention_mask=1 * (np.arange(30) < [[30], [11]]))
    assert distance(found[0], logits[0, :30]) < limit and distance(found[1, :11], logits[0, :11]) < limit


def test_state_of_version_2_keeps_the_tokens_that_a_switch_needs():
    model = rabbet.Model(shared_folder("faults") / "longrope_switch/model.onnx")
    session = model.session(state=True)
    session.restore_state((ROOT / "tests/compatibility/version_2/longrope.state").read_bytes())
    expected = feed(model.session(state=True), [[*range(1, 11)]])[:, 6:]
    assert distance(feed(session, [[7, 8, 9, 10]]), expected) < 1e-5
