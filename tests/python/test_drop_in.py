"""ONNX Runtime's interface, beside the real one in the same process."""

import abc
import json
import pickle
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import ROOT, assert_same, only_in_full, output_of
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
    for providers, options in [([], None), (cpu, None), ((cpu,), [{}]), ([cpu, cpu], None), ([(cpu, settings)], None)]:
        assert ort.InferenceSession(path, None, providers, options).get_providers() == [cpu]
    for providers, options in [([cpu], settings), ([cpu], [{}, {}])]:
        with pytest.warns(UserWarning, match="providers is a list"):
            assert ort.InferenceSession(path, None, providers, options).get_providers() == [cpu]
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
        ort.InferenceSession(layer(), options, lora=folder)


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


def test_an_absent_provider_falls_back_with_a_warning():
    with pytest.warns(UserWarning, match="'AbsentExecutionProvider' is not in available"):
        session = ort.InferenceSession(models.linear(), providers=[("AbsentExecutionProvider", {"id": 0})])
    assert (session.get_providers(), session.runs_on) == (["CPUExecutionProvider"], "rabbet")
    session.set_providers(["AzureExecutionProvider"])
    assert (session._providers, session.runs_on) == (["AzureExecutionProvider", "CPUExecutionProvider"], "rabbet")


def test_every_public_name_is_there(real):
    path = models.linear()
    pairs = [(ort, real), (ort.capi.onnxruntime_pybind11_state, real.capi.onnxruntime_pybind11_state)]
    for make in (
        lambda module: module.InferenceSession(path),
        lambda module: module.InferenceSession(path).io_binding(),
        lambda module: module.InferenceSession,
        lambda module: module.SessionOptions(),
        lambda module: module.RunOptions(),
        lambda module: module.OrtValue.ortvalue_from_numpy(X),
    ):
        pairs.append((make(ort), make(real)))
    for ours, theirs in pairs:
        assert [name for name in dir(theirs) if not name.startswith("_") and not hasattr(ours, name)] == []
        assert not hasattr(ours, "no_such_name")


def test_outputs_have_the_shapes_that_the_vendor_infers_and_overrides_fix_them(real):
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    ports = [models.port("x", "f4", ["batch", "rows", 32])], [models.port("y", "f4", ["a", "b", "c"])]
    path = models.save([node], *ports, [onnx.numpy_helper.from_array(np.ones((32, 48), "f4"), "w")])

    def shapes(module):
        options = module.SessionOptions()
        options.add_free_dimension_override_by_name("rows", 5)
        options.add_free_dimension_override_by_name("absent", 2)
        session = module.InferenceSession(path, options)
        assert module is real or (session.runs_on, session.model.info.check) == ("rabbet", "agrees")
        return [port.shape for port in session.get_inputs() + session.get_outputs()], session.get_modelmeta().version

    assert shapes(ort) == shapes(real)


def lookup() -> Path:
    ports = [models.port("x", "f4", [3, "n"]), models.port("i", "i8", [1])], [models.port("y", "f4", None)]
    return models.save([helper.make_node("Gather", ["x", "i"], ["y"])], *ports)


def unknown_operator() -> Path:
    return models.save([helper.make_node("Nothing", ["x"], ["y"])], *([models.port(name, "f4", [1])] for name in "xy"))


GOOD = {"x": np.ones((3, 2), "f4"), "i": np.array([1])}
MISTAKES = {
    "NO_SUCHFILE": lambda module: module.InferenceSession("absent.onnx"),
    "INVALID_PROTOBUF": lambda module: module.InferenceSession(b"not a model"),
    "Nothing": lambda module: module.InferenceSession(unknown_operator()),
    "missing from input feed": lambda module: module.InferenceSession(lookup()).run(None, {"x": GOOD["x"]}),
    "Invalid output name:z": lambda module: module.InferenceSession(lookup()).run(["z"], GOOD),
    **{
        words: lambda module, change=change: module.InferenceSession(lookup()).run(None, GOOD | change)
        for words, change in {
            "Invalid input name: z": {"z": X},
            "Unexpected input data type": {"x": np.ones((3, 2))},
            "Invalid rank for input: x": {"x": np.ones(3, "f4")},
            "Got invalid dimensions for input: x": {"x": np.ones((4, 2), "f4")},
            "out of data bounds": {"i": np.array([7])},
        }.items()
    },
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_raises_what_the_real_one_does_and_an_error_of_rabbets(real, words):
    with pytest.raises(Exception, match=words) as theirs:
        MISTAKES[words](real)
    with pytest.raises(theirs.type, match=words) as ours:
        MISTAKES[words](ort)
    copy = pickle.loads(pickle.dumps(ours.value))
    assert isinstance(copy, errors.Error)
    assert isinstance(copy, getattr(ort.capi.onnxruntime_pybind11_state, theirs.typename, ValueError))


def test_values_and_bindings_share_memory(real):
    session, x, y = ort.InferenceSession(models.linear()), X.copy(), np.zeros_like(Y)
    value, binding = ort.OrtValue.ortvalue_from_numpy(x), session.io_binding()
    theirs = real.OrtValue.ortvalue_from_numpy(x)
    for name in "data_ptr", "shape", "data_type", "element_type", "device_name", "tensor_size_in_bytes", "is_tensor":
        assert getattr(value, name)() == getattr(theirs, name)()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    value.update_inplace(2 * X)
    session.run_with_iobinding(binding)
    assert_same(y, 2 * Y)
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, X.shape, X.ctypes.data)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu()[0], Y)
    for given in value, theirs:
        assert_same(session.run_with_ort_values(["y"], {"x": given})[0].numpy(), 2 * Y)
        assert_same(session.run(None, {"x": given})[0], 2 * Y)
    binding.bind_cpu_input("x", X[:, :2])
    with pytest.raises(RuntimeError, match="Got invalid dimensions"):
        session.run_with_iobinding(binding)
    assert session.runs_on == "rabbet"


def test_one_buffer_may_be_an_input_and_an_output():
    session, state = ort.InferenceSession(accumulator()), ort.OrtValue.ortvalue_from_shape_and_type([2], np.float32)
    binding = ort.IOBinding(session)
    binding.bind_cpu_input("x", np.float32([1, 2]))
    binding.bind_ortvalue_input("state", state)
    binding.bind_ortvalue_output("new_state", state)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert state.numpy().tolist() == [3, 6]


def test_a_run_in_the_background_calls_back():
    session, answers, options = ort.InferenceSession(models.linear()), queue.Queue(), ort.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    session.run_async(["y"], {"x": X}, lambda *answer: answers.put(answer), "mine", options)
    (y,), user_data, message = answers.get(timeout=60)
    assert (y.tolist(), user_data, message) == (Y.tolist(), "mine", "")
    session.run_async(None, {"x": X.T}, lambda *answer: answers.put(answer), None)
    assert "Got invalid dimensions" in answers.get(timeout=60)[2]


def test_a_subclass_may_use_any_name():
    class Detector(ort.InferenceSession, abc.ABC):
        def __init__(self, path):
            self.model = self._model = "before"
            super().__init__(path)

    session = Detector(models.linear())
    assert (session.model, session._model_path) == ("before", "model.onnx")
    assert_same(session.run(None, {"x": X})[0], Y)


def overridable() -> bytes:
    model = onnx.load(models.linear())
    model.graph.input.append(models.port("w", "f4", [3, 4]))
    return model.SerializeToString()


def options_with(change):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    change(options)
    return options


def test_what_rabbet_lacks_runs_on_the_real_package(caplog):
    caplog.set_level("INFO", "rabbet")
    path, doubled = models.linear(), ort.OrtValue.ortvalue_from_numpy(2 * models.WEIGHTS)
    for words, change, factor in [
        ("enable_profiling", lambda options: setattr(options, "enable_profiling", True), 1),
        ("optimized_model_filepath", lambda options: setattr(options, "optimized_model_filepath", "saved.onnx"), 1),
        ("add_initializer", lambda options: options.add_initializer("w", doubled), 2),
    ]:
        session = ort.InferenceSession(path, options_with(change))
        assert (session.runs_on, session.model) == ("onnxruntime", None) and words in caplog.text
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        assert isinstance(binding.get_outputs()[0], ort.OrtValue)
        assert_same(binding.copy_outputs_to_cpu()[0], factor * Y)
        assert bool(session.end_profiling()) == (words == "enable_profiling")
    assert Path("saved.onnx").exists()
    session = ort.InferenceSession(overridable())
    assert session.runs_on == "rabbet"
    assert_same(session.run(None, {"x": X, "w": doubled})[0], 2 * Y)
    assert session.runs_on == "onnxruntime" and "initializer 'w'" in caplog.text
    session = ort.InferenceSession(models.copy(object, [1]))
    assert session.run(None, {"x": np.array(["a"])})[0].tolist() == ["a"] and "strings" in caplog.text


def test_feeds_are_read_as_the_real_one_reads_them(real):
    path = models.copy("i8", [])
    for names, feed in (iter(["y"]), {"x": [1.5], "other": None}), (None, {"x": np.ones((3, 2), "i8")}):
        assert_same(ort.InferenceSession(path).run(names, feed)[0], real.InferenceSession(path).run(None, feed)[0])


def test_packed_types_run_on_the_real_package():
    node = helper.make_node("Cast", ["x"], ["y"], to=onnx.TensorProto.FLOAT)
    path = models.save([node], [models.port("x", ml_dtypes.int4, [4])], [models.port("y", "f4", [4])])
    assert ort.InferenceSession(path).runs_on == "onnxruntime"


def test_the_real_package_never_opens_a_file_or_options_that_have_changed():
    Path("a.onnx").write_bytes(overridable())
    options = ort.SessionOptions()
    first, second = (ort.InferenceSession("a.onnx", options) for _ in range(2))
    options.optimized_model_filepath = "other.onnx"
    assert [arg.name for arg in first.get_overridable_initializers()] == ["w"] and not Path("other.onnx").exists()
    Path("a.onnx").unlink()
    with pytest.raises(errors.NotFoundError, match="changed or gone"):
        second.get_overridable_initializers()
    assert_same(second.run(None, {"x": X})[0], Y)


def test_a_script_stays_the_main_module_to_the_end():
    Path("program.py").write_text(
        "import atexit, pickle\nclass A: pass\natexit.register(lambda: print(len(pickle.dumps(A())) > 0, __file__))"
    )
    for arguments in ["program.py"], ["-m", "program"]:
        assert output_of(sys.executable, "-m", "rabbet", *arguments).split() == ["True", str(Path.cwd() / "program.py")]


def test_severities_silence_the_log():
    ports = [models.port("x", "f4", ["n"])], [models.port("y", "f4", [1])]
    models.save([helper.make_node("Unique", ["x"], ["y"])], *ports)
    program = """if True:
        import sys, rabbet as ort
        options, run_options = ort.SessionOptions(), None
        exec(sys.argv[1])
        ort.InferenceSession("model.onnx", options).run(None, {"x": [1, 2]}, run_options)
    """
    quiet = "ort.set_default_logger_severity(3)", "options.log_severity_level = 3"
    for line in "", *quiet, "run_options = ort.RunOptions(); run_options.log_severity_level = 3":
        ended = subprocess.run([sys.executable, "-c", program, line], capture_output=True, text=True, check=True)
        assert ("does not match" in ended.stderr) == (not line)


PROGRAM = """
import sys
import onnxruntime
from onnxruntime.capi import _pybind_state, build_and_package_info
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def is_loaded():
    return "onnxruntime_pybind11_state" in open("/proc/self/maps").read()

onnxruntime.disable_telemetry_events()
session = onnxruntime.InferenceSession("model.onnx", providers=_pybind_state.get_available_providers())
try:
    session.run(None, {"x": [[1]]})
except InvalidArgument:
    print(session.runs_on, onnxruntime.get_device(), is_loaded(), onnxruntime.__version__, *sys.argv[1:])
from onnxruntime.quantization import quantize_dynamic
quantize_dynamic("model.onnx", "small.onnx")
print(onnxruntime.InferenceSession("small.onnx").runs_on, len(onnxruntime.get_all_providers()) > 2, is_loaded())
try:
    onnxruntime.InferenceSession("model.onnx", disabled_optimizers=["a"]).run(None, {"x": [[1]]})
except InvalidArgument:
    print("caught")
"""


@pytest.mark.parametrize("way", ["command", "function", "assignment"])
def test_a_program_that_imports_onnxruntime_gets_rabbet(real, way):
    models.linear()
    start = {"function": "rabbet.replace_onnxruntime()", "assignment": "sys.modules['onnxruntime'] = rabbet"}
    Path("program.py").write_text(f"import sys, rabbet; {start[way]}{PROGRAM}" if way in start else PROGRAM)
    printed = output_of(sys.executable, *([] if way in start else ["-m", "rabbet"]), "program.py", "--help")
    version = (ort if way == "assignment" else real).__version__
    assert printed.splitlines() == [f"rabbet CPU False {version} --help", "rabbet True True", "caught"]


def assert_alike(ours, theirs):
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    else:
        assert ours == (pytest.approx(theirs, abs=2e-5) if isinstance(theirs, float) else theirs)


@only_in_full
@pytest.mark.parametrize(
    "use",
    ["magika", "rapidocr", "fastembed", "onnx_asr", "forest", "text_pipeline", "optimum_encoder", "optimum_decoder"],
)
def test_a_package_gives_the_same_results(use):
    call = f"import json, bench.packages as p; print(json.dumps(p.use_on_both('{use}', '{Path.cwd()}/cache')))"
    theirs, ours = json.loads(output_of(sys.executable, "-c", call, cwd=ROOT))
    assert ours["paths"] == ["onnxruntime" if use in ("forest", "text_pipeline") else "rabbet"]
    assert theirs["result"]
    assert_alike(ours["result"], theirs["result"])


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
