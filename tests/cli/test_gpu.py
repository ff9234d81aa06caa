"""Devices other than the CPU. The vendors' GPU code runs over SwiftShader, and an NPU's over its maker's emulator."""

import os
import platform
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import pytest
from cli import models
from cli.driver import UNDER_ASAN, Command, assert_same
from onnx import helper, numpy_helper
from tflite_writer import Graph, serialise

SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
WHEELS = Path(sysconfig.get_path("platlib"))
WEBGPU_PLUGIN = WHEELS / "onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu.so"
LITERT_ACCELERATOR = WHEELS / "ai_edge_litert/libLiteRtWebGpuAccelerator.so"
QNN_PLUGIN = Path(sys.prefix) / "providers/onnxruntime_qnn/libonnxruntime_providers_qnn.so"
NO_DRIVER = {"VK_ICD_FILENAMES": "/no-such-driver.json"}
PROVIDERS = "RABBET_ONNXRUNTIME_PROVIDERS"
ON_WEBGPU = ("--backend", "onnxruntime", "--device", "gpu")

# Small whole numbers, so that every device gives the same bits.
IMAGE = np.random.default_rng(0).integers(-2, 3, (1, 16, 2, 2)).astype(np.float32)
FILTERS = np.random.default_rng(1).integers(-2, 3, (32, 16, 1, 1)).astype(np.float32)
FEATURES = np.maximum(np.einsum("oi,nihw->nohw", FILTERS[:, :, 0, 0], IMAGE), 0)


@dataclass
class Case:
    """A model with its inputs, as arguments of the command, and its one output."""

    arguments: tuple
    expected: np.ndarray


def convolution(last: str, expected: np.ndarray, **options) -> Case:
    """On the CPU, this convolution gets a blocked layout and a fused activation."""
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["sums"]),
        helper.make_node("Relu", ["sums"], ["features"]),
        helper.make_node(last, ["features"], ["y"]),
    ]
    ports = [models.port("x", "f4", IMAGE.shape)], [models.port("y", "f4", expected.shape)]
    path = models.save(nodes, *ports, [numpy_helper.from_array(FILTERS, "w")], **options)
    return Case((path, "--input", f"x={models.write('x.npy', IMAGE)}"), expected)


def whole_onnx(**options) -> Case:
    return convolution("Neg", -FEATURES, **options)


def partial_onnx() -> Case:
    """Only the CPU has Hardmax."""
    return convolution("Hardmax", np.eye(2, dtype=np.float32)[FEATURES.argmax(-1)])


def tflite_convolution(last: str, expected: np.ndarray) -> Case:
    """The same, with channels last."""
    image, expected = IMAGE.transpose(0, 2, 3, 1), expected.transpose(0, 2, 3, 1)
    graph = Graph().tensor("x", image.shape).tensor("features y", expected.shape).ports("x", "y")
    graph.constant("w", FILTERS.transpose(0, 2, 3, 1)).constant("bias", np.zeros(len(FILTERS)))
    graph.node("CONV_2D", "x w bias", "features", "Conv2D", strideH=1, strideW=1, fusedActivationFunction=1)
    path = models.write("model.tflite", serialise(graph.node(last, "features", "y")))
    return Case((path, "--input", models.write("x.npy", image)), expected)


def whole_tflite() -> Case:
    return tflite_convolution("NEG", -FEATURES)


def partial_tflite() -> Case:
    """Only the CPU has ZEROS_LIKE."""
    return tflite_convolution("ZEROS_LIKE", 0 * FEATURES)


@dataclass
class Gpu:
    backend: str
    name: str
    library: Path
    whole: Callable[[], Case]
    partial: Callable[[], Case]
    left_on_cpu: str

    @property
    def flags(self) -> tuple:
        return ("--backend", self.backend, "--device", "gpu")


WEBGPU = Gpu("onnxruntime", "WebGpuExecutionProvider", WEBGPU_PLUGIN, whole_onnx, partial_onnx, "1 node (Hardmax)")
LITERT = Gpu("litert", "WebGPU", LITERT_ACCELERATOR, whole_tflite, partial_tflite, "1 of 2 nodes")
GPUS = [WEBGPU, LITERT]


def require(path: Path) -> None:
    if not path.exists():
        in_ci = os.environ.get("CI") and platform.machine() == "x86_64"
        (pytest.fail if in_ci else pytest.skip)(f"{path} is missing; ./dev test installs it on x86-64 Debian")


def use_swiftshader(rabbet: Command, gpu: Gpu) -> Gpu:
    require(SWIFTSHADER)
    require(gpu.library)
    rabbet.environment.pop("VK_DRIVER_FILES", None)
    rabbet.environment |= {"VK_ICD_FILENAMES": str(SWIFTSHADER), "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER": "1"}
    return gpu


@pytest.fixture(params=GPUS, ids=lambda gpu: gpu.backend)
def gpu(request: pytest.FixtureRequest, rabbet: Command) -> Gpu:
    return use_swiftshader(rabbet, request.param)


@pytest.fixture
def webgpu(rabbet: Command) -> Gpu:
    return use_swiftshader(rabbet, WEBGPU)


def run(rabbet: Command, case: Case, *flags, **settings) -> tuple[dict, str]:
    """Checks the output. Returns the report and what was logged."""
    result = rabbet("run", *case.arguments, *flags, "--output-dir", "out", "--json", **settings)
    # Qualcomm's emulator greets on stdout.
    result.out = re.sub(r"\A # LIBNATIVE: .*\n", "", result.out)
    assert_same(np.load(result.json["outputs"][0]["file"]), case.expected)
    return result.json, result.err


def devices_of(rabbet: Command, backend: str, **settings) -> list[str]:
    result = rabbet("devices", "--json", **settings)
    assert result.err == ""
    return next(entry["devices"] for entry in result.json["backends"] if entry["name"] == backend)


def cached_nodes(rabbet: Command) -> list[onnx.NodeProto]:
    (artefact,) = rabbet.cache.rglob("model.onnx")
    return list(onnx.load(artefact, load_external_data=False).graph.node)


def test_a_whole_graph_runs_cold_and_warm_in_silence(rabbet, gpu):
    case = gpu.whole()
    for outcome in ("miss", "hit"):
        report, log = run(rabbet, case, *gpu.flags, "--require-device")
        assert (report["cache"], report["device"], report["device_name"]) == (outcome, "gpu", gpu.name)
        assert (report["left_on_cpu"], log) == (None, "")


def test_the_vendors_name_shares_an_entry_with_the_kind_and_the_cpu_does_not(rabbet, gpu):
    case = gpu.whole()
    for device, outcome in (("gpu", "miss"), (gpu.name.lower(), "hit"), ("cpu", "miss")):
        assert run(rabbet, case, "--backend", gpu.backend, "--device", device)[0]["cache"] == outcome


def test_partial_placement_is_reported_cold_and_warm(rabbet, gpu):
    case = gpu.partial()
    for outcome in ("miss", "hit"):
        report, log = run(rabbet, case, *gpu.flags)
        assert (report["cache"], report["left_on_cpu"]) == (outcome, gpu.left_on_cpu)
        assert gpu.left_on_cpu in log and len(log.splitlines()) == 1


def test_partial_placement_is_an_error_when_the_device_is_required(rabbet, gpu):
    assert gpu.left_on_cpu in rabbet.error("run", *gpu.partial().arguments, *gpu.flags, "--require-device")


def test_a_gpu_is_listed_only_with_a_driver(rabbet, gpu):
    assert {"cpu", "gpu", gpu.name} <= set(devices_of(rabbet, gpu.backend))
    assert devices_of(rabbet, gpu.backend, env=NO_DRIVER) == ["cpu"]


def test_an_absent_device_is_an_error_even_with_a_warm_cache(rabbet, gpu):
    case = gpu.whole()
    run(rabbet, case, *gpu.flags)
    message = rabbet.error("run", *case.arguments, *gpu.flags, env=NO_DRIVER)
    assert "no device 'gpu'" in message and len(message.splitlines()) == 1
    assert "no device 'npu'" in rabbet.error("run", *case.arguments, "--backend", gpu.backend, "--device", "npu")


def test_isolation_tells_of_the_wider_rules_and_the_full_sandbox_is_refused(rabbet, gpu):
    case = gpu.whole()
    on_cpu = run(rabbet, case, "--backend", gpu.backend)[0]["isolation"]
    assert run(rabbet, case, *gpu.flags)[0]["isolation"] == {"full": "device", "seccomp": "device-seccomp"}[on_cpu]
    assert "needs a driver" in rabbet.error("run", *case.arguments, *gpu.flags, "--sandbox", "full")
    assert run(rabbet, case, *gpu.flags, "--sandbox", "off", "--no-cache")[0]["isolation"] == "none"


def test_litert_computes_in_f32_unless_asked_and_needs_some_of_the_graph(rabbet):
    use_swiftshader(rabbet, LITERT)
    graph = Graph().tensor("x y", [1, 4]).node("ADD", "x x", "y", "Add").ports("x", "y")
    line = (models.write("add.tflite", serialise(graph)), *LITERT.flags, "--input", "[[2049,1,1,1]]")
    assert rabbet.outputs(*line)["y"][0, 0] == 4098
    report = rabbet.json("run", *line, "--precision", "f16")
    assert (report["precision"], report["outputs"][0]["first_values"][0]) == ("f16", 4096)
    assert "rabbet's own option" in rabbet.error("run", *line, "--option", "precision=1")
    graph = Graph().tensor("x y", [1, 4]).node("ZEROS_LIKE", "x", "y").ports("x", "y")
    assert "takes none of the graph" in rabbet.error("compile", models.write("no", serialise(graph)), *LITERT.flags)


def test_a_graph_of_which_the_provider_takes_nothing_is_an_error(rabbet, webgpu):
    ports = [models.port("x", "f4", [2, 2])], [models.port("y", "f4", [])]
    path = models.save([helper.make_node("Det", ["x"], ["y"])], *ports)
    assert "takes none of the graph" in rabbet.error("compile", path, *ON_WEBGPU)


def test_a_node_left_to_the_cpu_inside_a_branch_is_reported(rabbet, webgpu):
    def branch(operator: str) -> onnx.GraphProto:
        node = helper.make_node(operator, ["x"], [operator])
        return helper.make_graph([node], operator, [], [models.port(operator, "f4", [2])])

    choice = helper.make_node("If", ["which"], ["y"], then_branch=branch("Hardmax"), else_branch=branch("Neg"))
    inputs = [models.port("which", "?", []), models.port("x", "f4", [2])]
    path = models.save([choice], inputs, [models.port("y", "f4", [2])])
    assert "Hardmax" in rabbet.json("compile", path, *ON_WEBGPU)["left_on_cpu"]


def test_the_artefact_holds_nothing_that_only_the_cpu_has(rabbet, webgpu):
    def has_cpu_nodes() -> bool:
        return any(node.domain.startswith("com.microsoft") for node in cached_nodes(rabbet))

    run(rabbet, whole_onnx(), "--backend", "onnxruntime")
    assert has_cpu_nodes()
    shutil.rmtree(rabbet.cache)
    run(rabbet, whole_onnx(), *ON_WEBGPU)
    assert not has_cpu_nodes()


def test_external_weights_and_dynamic_shapes_reach_the_device(rabbet, webgpu):
    run(rabbet, whole_onnx(save_as_external_data=True, location="filters.data"), *ON_WEBGPU, "--require-device")
    run(rabbet, Case((models.linear(), *models.X_INPUT), models.Y), *ON_WEBGPU, "--require-device")


def test_an_option_reaches_the_provider(rabbet, webgpu):
    option = "ep.webgpuexecutionprovider.preferredLayout=sideways"
    assert "sideways" in rabbet.error("compile", models.linear(), *ON_WEBGPU, "--option", option)


def test_a_model_in_ort_format_is_refused(rabbet, webgpu):
    assert "the ONNX file" in rabbet.error("compile", models.convert(models.linear(), "ort"), *ON_WEBGPU)


def test_a_named_plugin_comes_before_the_wheels_and_is_known_by_its_content(rabbet, webgpu):
    case = whole_onnx()
    copy = Path(shutil.copy(WEBGPU_PLUGIN, "."))
    named = {PROVIDERS: str(copy)}
    run(rabbet, case, *ON_WEBGPU)
    assert run(rabbet, case, *ON_WEBGPU, env={PROVIDERS: str(WEBGPU_PLUGIN)})[0]["cache"] == "hit"
    assert run(rabbet, case, *ON_WEBGPU, env=named)[0]["cache"] == "hit"
    copy.write_bytes(copy.read_bytes() + b"another build")
    assert run(rabbet, case, *ON_WEBGPU, env=named)[0]["cache"] == "miss"


def test_a_named_plugin_that_fails_is_not_passed_over_and_the_cpu_never_loads_it(rabbet, webgpu):
    case = whole_onnx()
    named = {PROVIDERS: str(models.write("fake.so", "text"))}
    assert f"{PROVIDERS} names 'fake.so'" in rabbet.error("run", *case.arguments, *ON_WEBGPU, env=named)
    assert run(rabbet, case, "--backend", "onnxruntime", env=named)[1] == ""


def test_a_provider_that_compiles_leaves_a_context_model(rabbet):
    require(QNN_PLUGIN)
    rabbet.environment[PROVIDERS] = str(QNN_PLUGIN)
    # ASan makes every dlopen its own, which loses the plugin's search path.
    if UNDER_ASAN:
        rabbet.environment["LD_LIBRARY_PATH"] = str(QNN_PLUGIN.parent)
    case = partial_onnx()
    for outcome in ("miss", "hit"):
        report, _ = run(rabbet, case, "--backend", "onnxruntime", "--device", "QNNExecutionProvider")
        assert (report["cache"], report["left_on_cpu"]) == (outcome, "1 node (Hardmax)")
    assert {node.op_type for node in cached_nodes(rabbet)} == {"EPContext", "Hardmax"}
    assert report["device"] == "cpu", "an emulator must not pass for an NPU"
