"""ONNX Runtime's interface, beside the real one in the same process."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import assert_same, only_in_full, output_of
from cli.models import X, Y
from helpers import FOREVER, accumulator, adapter_for_layer, benchmark_model, counter, layer
from onnx import helper

import rabbet as ort
from rabbet import errors


@pytest.fixture
def real():
    """It is imported late, once its telemetry is off."""
    import onnxruntime

    return onnxruntime


def test_ports_and_providers_read_as_the_real_ones(real):
    types = ["f4", "f8", "i8", "?", "f2", "u1", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
    path = models.copies({f"x{i}": (dtype, ["batch", None, 3][i % 4 :]) for i, dtype in enumerate(types)})

    def describe(module):
        session = module.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
        ports = [(port.name, port.type, port.shape) for port in session.get_inputs() + session.get_outputs()]
        return ports, session.get_providers(), session.get_provider_options()

    assert describe(ort) == describe(real)
    assert ort.get_available_providers()[-1] == "CPUExecutionProvider"


@pytest.mark.parametrize("model_format", ["onnx", "ort"])
def test_metadata_reads_as_the_real_one_also_from_the_cache(real, model_format):
    model = onnx.load(models.linear())
    model.domain, model.model_version, model.doc_string, model.graph.doc_string = "org.example", 7, "Outer", "Inner"
    helper.set_model_props(model, {"labels": "caté\ndog", "empty": ""})
    onnx.save(model, "model.onnx")
    path = models.convert(Path("model.onnx"), model_format)
    theirs = real.InferenceSession(path).get_modelmeta()
    for cache in ("miss", "hit"):
        session = ort.InferenceSession(path)
        ours = vars(session.get_modelmeta())
        assert session.model.info.cache == cache
        assert ours == {name: getattr(theirs, name) for name in ours}
        assert ours["custom_metadata_map"]["labels"] == "caté\ndog"


@pytest.mark.parametrize("names", [None, [], ["new_state"], ["new_state", "y", "new_state"]])
def test_a_run_gives_the_real_results_and_carries_no_state(real, names):
    feed = {"x": np.float32([1, -5]), "state": [1, 2]}
    session, expected = ort.InferenceSession(accumulator()), real.InferenceSession("model.onnx").run(names, feed)
    for _ in range(2):
        for result, wanted in zip(session.run(names, feed), expected, strict=True):
            assert_same(result, wanted)


def test_providers_come_in_each_of_the_real_forms():
    path, cpu, settings = models.linear(), "CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"}
    for providers, options in [([], None), ((cpu,), [{}]), ([cpu, cpu], None), ([(cpu, settings)], None)]:
        assert ort.InferenceSession(path, None, providers, options).get_providers() == [cpu]
    for providers, options in [(cpu, None), ([cpu], settings), ([cpu], [{}, {}])]:
        with pytest.raises(errors.InvalidArgumentError, match="providers is a list"):
            ort.InferenceSession(path, None, providers, options)
    with pytest.raises(TypeError, match="list of names"):
        ort.InferenceSession(path).run("y", {"x": X})


def test_threads_share_a_session():
    session = ort.InferenceSession(models.linear())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda factor: session.run(None, {"x": X * factor})[0], range(400)))
    assert_same(np.stack(results), np.stack([Y * factor for factor in range(400)]))


def test_each_level_of_optimisation_is_the_vendors(tmp_path_factory):
    """Identity goes at the basic level, and Gemm and Relu fuse at the extended one."""
    steps = [("Identity", ["x"], "a"), ("Gemm", ["a", "x"], "b"), ("Relu", ["b"], "y")]
    nodes = [helper.make_node(operator, inputs, [output]) for operator, inputs, output in steps]
    models.save(nodes, [models.port("x", "f4", [2, 2])], [models.port("y", "f4", [2, 2])])
    expected = {"DISABLE_ALL": ["Identity", "Gemm", "Relu"], "ENABLE_BASIC": ["Gemm", "Relu"]}
    expected |= dict.fromkeys(["ENABLE_EXTENDED", "ENABLE_LAYOUT", "ENABLE_ALL"], ["FusedGemm"])  # noqa: RUF024
    cache = tmp_path_factory.getbasetemp() / "cache"
    for level, operators in expected.items():
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel[f"ORT_{level}"]
        before = set(cache.rglob("model.onnx"))
        ort.InferenceSession("model.onnx", options)
        (artefact,) = set(cache.rglob("model.onnx")) - before
        assert [node.op_type for node in onnx.load(artefact).graph.node] == operators


def test_threads_config_entries_and_an_adapter_reach_the_model():
    options = ort.SessionOptions()
    options.intra_op_num_threads = 5
    options.enable_cpu_mem_arena = False
    folder, adds = adapter_for_layer("adapter")
    session = pickle.loads(pickle.dumps(ort.InferenceSession(layer(), options, lora=folder)))
    assert session.model.info.threads == 5
    np.testing.assert_allclose(session.run(["y"], {"x": X})[0], Y + adds, atol=1e-4)
    options.add_session_config_entry("session.graph_optimization_level", "most")
    with pytest.raises(errors.InvalidArgumentError, match="'most'"):
        ort.InferenceSession(layer(), options)


def test_terminate_stops_runs_until_it_is_cleared():
    session, options = ort.InferenceSession(counter()), ort.RunOptions()
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(session.run, None, FOREVER, options) for _ in range(2)]
        assert not wait(runs, 0.1).done
        options.terminate = True
    assert all(isinstance(ended.exception(), errors.CancelledError) for ended in runs)
    with pytest.raises(errors.CancelledError):
        session.run(None, {"n": 3}, options)
    options.terminate = False
    assert session.run(None, {"n": 3}, options) == [3]


def test_an_absent_provider_is_passed_over_only_for_another_that_was_named(caplog):
    session = ort.InferenceSession(
        models.linear(), providers=[("AbsentExecutionProvider", {"id": 0}), "CPUExecutionProvider"]
    )
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert "for lack of AbsentExecutionProvider" in caplog.text
    with pytest.raises(errors.BackendUnavailableError, match="AbsentExecutionProvider"):
        ort.InferenceSession("model.onnx", providers=["AbsentExecutionProvider"])


def overridable() -> bytes:
    model = onnx.load(models.linear())
    model.graph.input.append(models.port("w", "f4", [3, 4]))
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("feature", "use"),
    [
        ("enable_profiling", lambda: setattr(ort.SessionOptions(), "enable_profiling", True)),
        ("optimized_model_filepath", lambda: setattr(ort.SessionOptions(), "optimized_model_filepath", "a")),
        ("execution_mode", lambda: setattr(ort.SessionOptions(), "execution_mode", ort.ExecutionMode.ORT_PARALLEL)),
        ("execution_order", lambda: setattr(ort.SessionOptions(), "execution_order", 1)),
        ("register_custom_ops_library", lambda: ort.SessionOptions().register_custom_ops_library("a")),
        ("add_run_config_entry", lambda: ort.RunOptions().add_run_config_entry("a", "b")),
        ("disabled_optimizers", lambda: ort.InferenceSession("a", disabled_optimizers=["b"])),
        ("io_binding", lambda: ort.InferenceSession(models.linear()).io_binding()),
        ("strings", lambda: ort.InferenceSession(models.copy(object, [1]))),
        ("'w'", lambda: ort.InferenceSession(overridable()).run(None, {"x": X, "w": models.WEIGHTS})),
        ("OrtValue", lambda: ort.OrtValue),
    ],
)
def test_what_cannot_be_honoured_raises_with_its_name(feature, use):
    with pytest.raises((errors.UnsupportedError, errors.NotFoundError, AttributeError), match=feature):
        use()


def compare_on_both(script: str, *arguments) -> np.ndarray:
    """Runs a script that sets `result`, with each module in the place of ONNX Runtime's."""
    for module in ("onnxruntime", "rabbet"):
        start = f"import sys, numpy, {module}\nsys.modules['onnxruntime'] = {module}\n"
        end = f"\nassert type(session).__module__.startswith('{module}')\nnumpy.save('{module}', result)"
        output_of(sys.executable, "-c", start + script + end, *arguments)
    assert_same(np.load("rabbet.npy"), np.load("onnxruntime.npy"))
    return np.load("rabbet.npy")


SILERO = """
import torch, wave, silero_vad
with wave.open(sys.argv[1]) as file:
    samples = numpy.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    samples = numpy.interp(numpy.arange(0, len(samples), file.getframerate() / 16000), range(len(samples)), samples)
audio = torch.from_numpy(numpy.pad(samples, 16000).astype("f4"))
model = silero_vad.load_silero_vad(onnx=True)
session = model.session
(speech,) = silero_vad.get_speech_timestamps(audio, model)
result = [speech["start"], speech["end"], *model.audio_forward(audio, 16000)[0].tolist()]
"""

PIPER = """
import piper
voice = piper.PiperVoice.load(sys.argv[1])
session = voice.session
without_noise = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
chunks = voice.synthesize("A rabbet is a groove. It is cut along an edge.", without_noise)
result = numpy.concatenate([chunk.audio_float_array for chunk in chunks])
"""


@only_in_full
def test_silero_vad_finds_the_same_speech():
    output_of("espeak-ng", "-w", "speech.wav", "a rabbet is a groove along the edge of a board")
    start, end, *_ = compare_on_both(SILERO, "speech.wav")
    assert 14000 < start < 20000 < 40000 < end


@only_in_full
def test_piper_speaks_the_same():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    for file in (voice + ".json", voice):
        path = benchmark_model(f"download('rhasspy/piper-voices', '{file}')")
    audio = compare_on_both(PIPER, path)
    assert len(audio) > 40000
    assert audio.std() > 0.02
