"""Opening models, and the tensors that go in and come out."""

import logging
import pickle
from pathlib import Path
from types import MappingProxyType

import ml_dtypes
import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import ROOT, assert_same
from cli.models import X, Y
from helpers import accumulator, adapter_for_layer, layer
from onnx import helper
from tflite_models import write_entries

import rabbet
from adapter import peft_folder
from rabbet import errors


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_model_tells_its_ports_and_how_it_was_opened(backend):
    context = rabbet.Context(cache_dir="cache")
    first, second = (rabbet.Model(models.linear(), backend=backend, context=context, threads=1) for _ in range(2))
    assert (first.info.cache, second.info.cache) == ("miss", "hit")
    assert (second.info.backend, second.info.threads, second.info.left_on_cpu) == (backend, 1, None)
    assert second.inputs == {"x": rabbet.Port("x", "float32", ("batch", 3))}
    assert_same(second.run({"x": X})["y"], Y)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_bytes_are_a_source(kind):
    assert_same(rabbet.Model(kind(models.linear().read_bytes())).run({"x": X})["y"], Y)


def test_options_reach_the_library():
    context = rabbet.Context(no_cache=True)
    model = rabbet.Model(models.linear(), context=context, shapes={"x": (2, 3)}, no_optimize=True, sandbox="off")
    assert (model.inputs["x"].shape, model.info.optimized) == ((2, 3), False)
    assert (model.info.cache, model.info.isolation) == ("off", "none")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"thread": 1}, TypeError, "no option 'thread'"),
        ({"threads": -1}, errors.InvalidArgumentError, "threads cannot be -1"),
        ({"shapes": {"x": [2**64 + 2, 3]}}, errors.InvalidArgumentError, "a size cannot be"),
        ({"backend": 1}, TypeError, "1 is not a string"),
        ({"backend": "onnxruntime\0"}, errors.InvalidArgumentError, "zero character"),
        ({"vendor_options": {"key": 1}}, TypeError, "1 is not a string"),
        ({"sandbox": "none"}, errors.InvalidArgumentError, "best, full, off"),
        ({"compile_timeout": 0}, errors.InvalidArgumentError, "above 0"),
        ({"compile_timeout": 1e-4, "backend": "onnxruntime", "no_rewrite": True}, errors.TimedOutError, "model.onnx"),
        ({"adapters": ["folder"]}, TypeError, "rabbet.Adapter"),
        ({"lora_scale": 2}, errors.InvalidArgumentError, "need lora"),
        ({"device": "abacus"}, errors.UnsupportedError, "abacus"),
    ],
)
def test_a_wrong_option_raises(options, error, words):
    with pytest.raises(error, match=words):
        rabbet.Model(models.linear(), **options)


def test_a_bad_file_raises_by_its_status():
    with pytest.raises(errors.NotFoundError, match=r"absent\.onnx"):
        rabbet.Model("absent.onnx")
    with pytest.raises(errors.CorruptModelError):
        rabbet.Model(models.linear().read_bytes()[:-9])


def test_every_kind_of_tensor_is_taken():
    model = rabbet.Model(models.linear())
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    read_only = np.frombuffer(X.tobytes(), np.float32).reshape(X.shape)
    for x in (read_only, np.asfortranarray(X), np.repeat(X, 2, axis=0)[::2], unaligned, OnlyDLPack(X), X.tolist()):
        assert_same(model.run(MappingProxyType({"x": x}))["y"], Y)
    assert_same(model.run({"x": X[:0]})["y"], Y[:0])


def test_every_type_comes_back_as_it_went_in():
    types = [bool, "u1", "i2", "u4", "i8", "f2", "f8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4]
    feed = {np.dtype(dtype).name: np.array([1, 0, -3]).astype(dtype) for dtype in types} | {"scalar": np.int32(7)}
    ports = [models.port(name, value.dtype, value.shape) for name, value in feed.items()]
    outputs = rabbet.Model(models.save([], ports, ports)).run(feed)
    for name, value in feed.items():
        assert_same(outputs[name], value)


def test_narrow_types_are_packed_as_onnx_packs_them():
    widen = helper.make_node("Cast", ["x"], ["y"], to=onnx.TensorProto.FLOAT)
    model = rabbet.Model(models.save([widen], [models.port("x", ml_dtypes.int4, [3])], [models.port("y", "f4", [3])]))
    assert model.run({"x": np.array([1, -8, 7], ml_dtypes.int4)})["y"].tolist() == [1, -8, 7]


@pytest.mark.parametrize(
    ("feed", "error", "words"),
    [
        ({"x": np.ones(2)}, errors.TensorMismatchError, "'x' is float64, but the model expects int8"),
        ({"x": np.ones(3, "i1")}, errors.TensorMismatchError, r"expects int8 \[2\]"),
        ({"x": np.ones(2, ">i2")}, errors.UnsupportedError, ">i2"),
        ({"x": np.array(["a", "b"])}, errors.UnsupportedError, "U1"),
        ({"x": [1, 2.5]}, errors.TensorMismatchError, "int8 cannot hold"),
        ({"x": [1, 200]}, errors.TensorMismatchError, "int8 cannot hold"),
        ({"x": ["1", "2"]}, TypeError, "not made of numbers"),
        ({"x": None}, TypeError, "NoneType has no dtype"),
        ({"z": [1, 2]}, errors.NotFoundError, "no input 'z'; it has x"),
        ({}, errors.TensorMismatchError, "'x' is not set"),
    ],
)
def test_a_wrong_input_is_refused_and_the_last_one_is_not_used(feed, error, words):
    session = rabbet.Model(models.copy("i1", [2])).session()
    assert_same(session.run({"x": [1, 2]})["y"], np.int8([1, 2]))
    with pytest.raises(error, match=words):
        session.run(feed)


@pytest.mark.filterwarnings("error")
def test_pythons_numbers_are_rounded_but_not_otherwise_changed():
    model = rabbet.Model(models.copy("f2", [2]))
    assert_same(model.run({"x": [0.1, -np.inf]})["y"], np.float16([0.1, -np.inf]))
    for numbers in ([1, 70000], [1, 2j]):
        with pytest.raises(errors.TensorMismatchError, match="float16 cannot hold"):
            model.run({"x": numbers})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dtype", "numbers", "expected"),
    [
        ("u8", [2**63 + 12345, 5], [2**63 + 12345, 5]),
        ("u8", [np.uint64(2**64 - 1), np.int64(5)], [2**64 - 1, 5]),
        ("i8", [2**53 + 1, -2.0], [2**53 + 1, -2]),
        ("i8", [np.array([2**53 + 1]), np.array([2.0])], [[2**53 + 1], [2]]),
        ("i8", [[], []], [[], []]),
        ("i8", 3.0, 3),
        ("f8", [2**70, 0.5], [2.0**70, 0.5]),
    ],
)
def test_pythons_integers_arrive_exactly(dtype, numbers, expected):
    assert_same(rabbet.Model(models.copy(dtype, None)).run({"x": numbers})["y"], np.array(expected, dtype))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        ("uint64", [2**64, 5]),
        ("uint64", [2**63, -1]),
        ("int64", [2**63, 5]),
        ("int64", [2.0**63]),
        ("int64", [-(2**63) - 1, 1.0]),
        ("int64", [np.nan]),
        ("int64", [1j]),
        ("float32", [10**39]),
        ("float64", [10**400]),
        ("float8_e4m3fn", [np.inf]),
        ("float4_e2m1fn", [100]),
    ],
)
def test_numbers_that_a_type_cannot_hold_are_refused(dtype, numbers):
    with pytest.raises(errors.TensorMismatchError, match=f"{dtype} cannot hold"):
        rabbet.Graph().constant(numbers, dtype)


def test_a_narrow_float_rounds_to_its_largest_value():
    assert rabbet.Model(models.copy(ml_dtypes.bfloat16, [2])).run({"x": [3.39e38, 1]})["y"][0] == 2.0**128 - 2.0**120


@pytest.mark.parametrize("rate", [[16000], np.array([16000]), np.array([[16000]])])
def test_a_scalar_takes_one_element_of_any_rank(backend, rate):
    # ONNX Runtime itself passes the given rank on, and programs that were written for it rely on that.
    expected = np.array(rate if backend == "onnxruntime" else 16000)
    assert_same(rabbet.Model(models.copy("i8", []), backend=backend).run({"x": rate})["y"], expected)


def test_memory_that_cannot_be_shared_is_refused():
    session = rabbet.Model(models.copy("f4", [])).session()
    with pytest.raises(errors.TensorMismatchError, match="written in place"):
        session.run({"x": 1}, into={"y": np.float32(0)})
    with pytest.raises(errors.UnsupportedError, match="cannot view this OnlyDLPack"):
        session.run({"x": OnlyDLPack(np.zeros((), ml_dtypes.bfloat16))})


def test_float32_stands_in_only_when_asked():
    model = rabbet.Model(models.copy("f2", [2]))
    x = np.float32([1, 1 / 3])
    with pytest.raises(errors.TensorMismatchError, match="float32=True"):
        model.run({"x": x})
    with pytest.raises(errors.TensorMismatchError, match="float32=True"):
        model.session().run({"x": x.astype("f2")}, into={"y": np.empty_like(x)})
    assert_same(model.session(float32=True).run({"x": x})["y"], x.astype("f2").astype("f4"))


def test_results_outlive_later_runs_and_all_that_made_them(backend):
    with rabbet.Model(models.linear(), backend=backend) as model, model.session() as session:
        results = [session.run({"x": X * factor})["y"] for factor in range(4)]
    del model, session
    results[0] += 1
    assert_same(np.stack(results), np.stack([0 * Y + 1, Y, 2 * Y, 3 * Y]))


def test_tensors_are_used_where_they_lie():
    session = rabbet.Model(models.copy("f4", [2])).session()
    x, y = np.float32([1, 2]), np.zeros(2, "f4")
    assert session.run({"x": x}, into={"y": OnlyDLPack(y)}) == {}
    assert_same(y, x)
    # The library can see an overlap only if neither was copied.
    for same in (x, OnlyDLPack(x)):
        with pytest.raises(errors.InvalidArgumentError, match="overlaps"):
            session.run({"x": same}, into={"y": x})
    for unfit in (np.zeros(4, "f4")[::2], np.frombuffer(bytes(8), "f4")):
        with pytest.raises(errors.TensorMismatchError, match="written in place"):
            session.run({"x": x}, into={"y": unfit})
    result = session.run({"x": 2 * x})["y"]
    assert not result.flags.owndata
    assert_same(y, x)


def test_state_is_kept_saved_and_set(backend):
    model = rabbet.Model(accumulator(), backend=backend)
    session = model.session(state=True)
    assert session.state_pairs == {"new_state": "state"}
    step = {"x": [1, 2]}
    assert list(session.run(step)) == ["y"]
    with pytest.raises(errors.NotFoundError, match="no output 'z'"):
        session.run(step, ["z"])
    other = model.session(state={"new_state": "state"})
    other.restore_state(session.save_state())
    assert other.run(step, ["new_state"])["new_state"].tolist() == [2, 4]
    with pytest.raises(errors.InvalidArgumentError, match="set_state"):
        session.run(step | {"state": [5, 5]})
    session.set_state("state", [5, 5])
    session.trim()
    assert session.run(step)["y"].tolist() == [6, 7]
    session.reset()
    assert session.run(step)["y"].tolist() == [1, 2]


def test_a_models_own_variables_last_in_a_session_and_across_entries_but_not_between_plain_runs():
    write_entries()
    model, feed = rabbet.Model("tflite/variable", entry="add"), {"x": [2]}
    assert [model.run(feed)["y"].item() for _ in range(2)] == [3, 3]
    session = model.session()
    assert [session.run(feed)["y"].item() for _ in range(2)] == [3, 5]
    session.set_entry("multiply")
    assert session.run(feed)["y"].item() == 10


def test_a_decoder_counts_and_rewinds():
    folder = ROOT / "tests/decoders/genai-llama"
    ids, logits = np.load(folder / "input_ids.npy"), np.load(folder / "logits.npy")
    session = rabbet.Model(folder / "model.onnx", last_token=True).session(state=True)
    session.run({"input_ids": ids})
    assert session.position == ids.shape[1]
    session.rewind(2)
    np.testing.assert_allclose(session.run({"input_ids": ids[:, 2:3]})["logits"], logits[:, 2:3], atol=1e-4)


def test_adapters_are_switched_and_scaled():
    (first, first_adds), (second, second_adds) = adapter_for_layer("first"), adapter_for_layer("second")
    with rabbet.Adapter(second) as other:
        assert (other.format, other.rank) == ("peft", 2)
        model = rabbet.Model(layer(), lora=first, lora_scale=2, adapters=[other])
        session = model.session()
        session.set_adapter(other, 0.5)
    np.testing.assert_allclose(model.run({"x": X})["y"], Y + 2 * first_adds, atol=1e-4)
    np.testing.assert_allclose(session.run({"x": X})["y"], Y + second_adds / 2, atol=1e-4)
    session.set_adapter(None)
    assert_same(session.run({"x": X})["y"], Y)
    with pytest.raises(errors.AdapterMismatchError):
        session.set_adapter(rabbet.Adapter(peft_folder.save(peft_folder.product("dense", 5, 4)[0])))
    merged = rabbet.Model(layer(), lora=first, lora_scale=2, merge_lora=True)
    assert merged.info.adapter_merged
    np.testing.assert_allclose(merged.run({"x": X})["y"], Y + 2 * first_adds, atol=1e-4)
    with pytest.raises(errors.UnsupportedError, match="merged"):
        merged.session().set_adapter(None)


def test_a_lora_input_that_one_run_overrides_goes_back_to_the_adapter():
    tensors, adds = peft_folder.product("layer", 3, 3)
    without_config = peft_folder.save(tensors, rank=None)
    session = rabbet.Model(models.prepared_square(3, 2), lora=without_config, lora_scale=2).session()
    assert not session.run({"x": X, "layer.lora_B.weight": np.zeros((3, 2), "f4")})["y"].any()
    np.testing.assert_allclose(session.run({"x": X})["y"], X @ adds, atol=1e-5)


def test_an_adapter_that_must_be_merged_is_not_applied_unasked():
    tensors = peft_folder.product("dense", 3, 4)[0] | {"dense.lora_magnitude_vector": np.ones(4, "f4")}
    dora = rabbet.Adapter(peft_folder.save(tensors, use_dora=True))
    assert rabbet.Model(layer(), lora=dora).info.adapter_merged
    with pytest.raises(errors.InvalidArgumentError, match="as lora"):
        rabbet.Model(layer(), adapters=[dora])


def test_a_model_pickles_as_its_path_and_options(monkeypatch):
    folder, adds = adapter_for_layer("adapter")
    shapes = {"x": [2, 3]}
    model = rabbet.Model(layer(), lora=folder, threads=1, shapes=shapes, context=rabbet.Context(cache_dir="cache"))
    shapes["x"][0] = 5
    pickled = pickle.dumps(model)
    assert models.WEIGHTS.tobytes() not in pickled
    with pytest.raises(TypeError, match="Session cannot be pickled"):
        pickle.dumps(model.session())
    monkeypatch.chdir("/")
    copy = pickle.loads(pickled)
    assert (copy.info.cache, copy.info.threads) == ("hit", 1)
    np.testing.assert_allclose(copy.run({"x": X})["y"], Y + adds, atol=1e-4)


def test_logs_go_to_logging(caplog):
    Path("file").touch()
    rabbet.Model(models.linear(), context=rabbet.Context(cache_dir="file/cache"))
    (warning,) = (record for record in caplog.records if record.levelno == logging.WARNING)
    assert warning.name == "rabbet"
    assert "will not be cached" in warning.getMessage()


def test_a_context_lists_its_backends():
    context = rabbet.Context(runtimes={"openvino": "absent.so", "litert": "absent.so"})
    found = {backend.name: backend for backend in context.backends()}
    assert (found["onnxruntime"].available, found["openvino"].available) == (True, False)
    assert "cpu" in found["onnxruntime"].devices
    assert "absent.so" in found["openvino"].reason
