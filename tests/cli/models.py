"""Tiny models, written to the working folder in each format."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)
X = np.array([[1, -2, 3], [0.5, 0, 4]], np.float32)
Y = X @ WEIGHTS
X_INPUT = ("--input", f"x={X.tolist()}")
FORMATS = ["onnx", "ort", "openvino-ir"]


def port(name: str, dtype, shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def save(nodes, inputs, outputs, weights=(), path="model.onnx", **options) -> Path:
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    model = helper.make_model(graph, producer_name="tests", ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    onnx.save(model, path, **options)
    return Path(path)


def linear(**options) -> Path:
    """y = x @ WEIGHTS."""
    ports = [port("x", "f4", ["batch", 3])], [port("y", "f4", ["batch", 4])]
    return save(
        [helper.make_node("MatMul", ["x", "w"], ["y"])], *ports, [numpy_helper.from_array(WEIGHTS, "w")], **options
    )


def linear_with_external_data() -> Path:
    return linear(save_as_external_data=True, location="weights.data", size_threshold=0)


def copies(inputs: dict[str, tuple], output_names=None) -> Path:
    """Copies each input, given as (dtype, shape), to an output. By default that of x is x_out."""
    pairs = list(zip(inputs, output_names or [f"{name}_out" for name in inputs], strict=True))
    return save(
        [helper.make_node("Identity", [name], [output]) for name, output in pairs],
        [port(name, *inputs[name]) for name, _ in pairs],
        [port(output, *inputs[name]) for name, output in pairs],
    )


def copy(dtype, shape) -> Path:
    """Copies x to y."""
    return copies({"x": (dtype, shape)}, ["y"])


# With this option, ONNX Runtime's optimiser joins the nodes of `rounded_product` into one that rounds x to 8 bits.
ROUNDING = ("--option", "session.qdq_matmulnbits_accuracy_level=4")
CODES = np.random.default_rng(5).integers(-100, 100, (64, 64), np.int8) * (np.arange(64)[:, None] > 0).astype(np.int8)
ROUNDED_WEIGHTS = [numpy_helper.from_array(CODES, "codes"), numpy_helper.from_array(np.ones((2, 64), "f4"), "scales")]
# The weights ignore its first element, which is so large that rounding loses its neighbours.
OUTLIER = np.float32([[1000, *np.linspace(-1, 1, 63)]])


def rows(*names: str) -> list[onnx.ValueInfoProto]:
    return [port(name, "f4", [1, 64]) for name in names]


def rounded_product(x="x", y="y") -> list[onnx.NodeProto]:
    """y = x @ CODES, in a model that has ROUNDED_WEIGHTS."""
    return [
        helper.make_node("DequantizeLinear", ["codes", "scales"], [f"w {y}"], f"widen {y}", axis=0, block_size=32),
        helper.make_node("MatMul", [x, f"w {y}"], [y], f"multiply {y}"),
    ]


def misoptimised() -> tuple:
    """The arguments for a model that gives a wrong y, and data with the right one."""
    write("data/x.npy", OUTLIER)
    write("data/y.npy", OUTLIER @ CODES)
    return save(rounded_product(), rows("x"), rows("y"), ROUNDED_WEIGHTS), "--data", "data", *ROUNDING, "--no-check"


def import_openvino():
    # The package imports its converter where it can, and that sends telemetry.
    sys.modules["openvino.tools.ovc"] = None
    import openvino

    return openvino


def convert(path: Path, model_format: str) -> Path:
    """The ONNX model in one of FORMATS, as that format's vendor writes it."""
    if model_format == "ort":
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(path.with_suffix(".ort"))
        onnxruntime.InferenceSession(path, options)
        return path.with_suffix(".ort")
    if model_format == "openvino-ir":
        openvino = import_openvino()
        openvino.save_model(openvino.Core().read_model(path), path.with_suffix(".xml"), compress_to_fp16=False)
        return path.with_suffix(".xml")
    return path


def write(path, content: bytes | str | np.ndarray) -> Path:
    """An array becomes an ONNX tensor without a name if the path ends in .pb, and otherwise a .npy file."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, np.ndarray):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".pb":
        onnx.save_tensor(numpy_helper.from_array(content), path)
    else:
        np.save(path, content)
    return path


def prepared_square(width: int, rank: int) -> Path:
    """y = x A' B', where A and B are inputs in PEFT's layout."""
    a, b = "layer.lora_A.weight", "layer.lora_B.weight"
    nodes = [helper.make_node("Gemm", ["x", a], ["t"], transB=1), helper.make_node("Gemm", ["t", b], ["y"], transB=1)]
    inputs = [port("x", "f4", [2, width]), port(a, "f4", [rank, width]), port(b, "f4", [width, rank])]
    return save(nodes, inputs, [port("y", "f4", [2, width])])
