"""Runs a case on a vendor's own Python package, with the settings that rabbet uses.

Tensors cross as packed bytes, because neither package has a NumPy form for every element type.
"""

import ctypes
import functools
import os

import numpy as np
import onnx
from onnx import numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def packed(tensor):
    return numpy_helper.from_array(numpy_helper.to_array(tensor)).raw_data


def unpacked(like, shape, data):
    return numpy_helper.to_array(onnx.TensorProto(data_type=like.data_type, dims=shape, raw_data=data))


def run_onnxruntime(model, inputs, expected):
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = ort.InferenceSession(model, options)
    feeds = {}
    for tensor in inputs:
        value = ort.OrtValue.ortvalue_from_shape_and_type(list(tensor.dims), tensor.data_type)
        data = packed(tensor)
        if data:
            ctypes.memmove(value.data_ptr(), data, len(data))
        feeds[tensor.name] = value
    results = session.run_with_ort_values([tensor.name for tensor in expected], feeds)
    return [
        unpacked(like, value.shape(), ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()))
        for like, value in zip(expected, results, strict=True)
    ]


@functools.cache
def openvino_core():
    # The package's own top level would start its converter's telemetry.
    import sys

    sys.modules["openvino_telemetry"] = None
    import openvino

    return openvino.Core()


def run_openvino(model, inputs, expected):
    settings = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 0}
    compiled = openvino_core().compile_model(model, "CPU", {**settings, "ENABLE_CPU_PINNING": False})
    request = compiled.create_infer_request()
    # The vendor drops unused inputs, and gives one that passes straight to an output that output's name.
    unmatched = (tensor for tensor in inputs if not any(tensor.name in port.names for port in compiled.inputs))
    for port in compiled.inputs:
        tensor = next((tensor for tensor in inputs if tensor.name in port.names), None) or next(unmatched)
        target = request.get_tensor(port)
        target.shape = list(tensor.dims)
        target.data.reshape(-1).view(np.uint8)[:] = np.frombuffer(packed(tensor), np.uint8)
    request.infer()
    results = [request.get_tensor(tensor.name) for tensor in expected]
    return [
        unpacked(like, list(value.shape), value.data.tobytes()) for like, value in zip(expected, results, strict=True)
    ]


def agrees(actual, expected, rtol, atol):
    if actual.shape != expected.shape:
        return False
    if "int" in expected.dtype.name or expected.dtype == bool:
        return np.array_equal(actual, expected)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    return np.allclose(actual.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)


def outcome(backend, folder, rtol, atol):
    """One of right, wrong and failed."""
    inputs, expected = (
        [onnx.load_tensor(path) for path in sorted(folder.glob(f"{role}_*.pb"))] for role in ("input", "output")
    )
    run = run_openvino if backend == "openvino" else run_onnxruntime
    try:
        results = run(str(folder / "model.onnx"), inputs, expected)
    except Exception:
        return "failed"
    pairs = zip(results, expected, strict=True)
    return "right" if all(agrees(got, numpy_helper.to_array(want), rtol, atol) for got, want in pairs) else "wrong"
