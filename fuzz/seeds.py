"""Writes a first corpus for each fuzzer: seeds.py DIR makes DIR/NAME/ for fuzz_NAME."""

import io
import json
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SAMPLES = runpy.run_path(str(Path(__file__).parents[1] / "tests/text/samples.py"))
BUNDLES = runpy.run_path(str(Path(__file__).parents[1] / "tests/litertlm_writer.py"))
LITERALS = [
    b'# a comment\n"1";"2"\n',
    b"[[1, 2], [3, 4]]",
    b"[-1.5e3 nan inf]",
    b"[[], []]",
    b"true",
    b"1,2\r\n3,4\r\n",
    b"18446744073709551615",
]
COMMAND_LINES = [
    "model.onnx --input x=[1] --input=y.npy --json -h -- --file",
    "--shape x=1x128 --shape=y=[1,2] --option a=b --threads 2 --precision fp16 --sandbox off",
    "--compile-memory 1.5GiB --compile-output=512M --compile-timeout 0.5 --runs 3 --atol 1e-3",
]


def branching_model() -> onnx.ModelProto:
    """Has weights, a subgraph, a scalar, and dimensions that are fixed, named and unknown."""
    x, y, inner = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", None, 2]) for name in ("x", "y", "t"))
    flag = helper.make_tensor_value_info("flag", TensorProto.BOOL, [])
    branch = helper.make_graph([helper.make_node("Add", ["x", "w"], ["t"])], "branch", [], [inner])
    choice = helper.make_node("If", ["flag"], ["y"], then_branch=branch, else_branch=branch)
    graph = helper.make_graph([choice], "main", [x, flag], [y], [numpy_helper.from_array(np.ones(2, "f4"), "w")])
    return helper.make_model(graph, producer_name="seeds", ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def onnx_models(scratch: Path) -> list[bytes]:
    external = scratch / "external.onnx"
    onnx.save(branching_model(), external, save_as_external_data=True, location="weights", size_threshold=0)
    unusual = branching_model()
    unusual.graph.input.append(helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, None))
    unusual.graph.sparse_initializer.add().values.name = "x"
    return [branching_model().SerializeToString(), external.read_bytes(), unusual.SerializeToString()]


def ort_model(scratch: Path) -> bytes:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(scratch / "model.ort")
    onnxruntime.InferenceSession(branching_model().SerializeToString(), options)
    return (scratch / "model.ort").read_bytes()


def openvino_ir(scratch: Path) -> bytes:
    # The package imports its converter where it can, and that sends telemetry.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    openvino.save_model(openvino.Core().read_model(branching_model().SerializeToString()), scratch / "model.xml")
    return (scratch / "model.xml").read_bytes()


def tflite_models(scratch: Path) -> list[bytes]:
    tests = Path(__file__).resolve().parents[1] / "tests"
    subprocess.run([sys.executable, tests / "models.py", scratch / "models"], check=True)
    return [(scratch / "models/tflite" / name).read_bytes() for name in ("reshape", "quantised", "prefill_decode")]


def programs() -> list[bytes]:
    sample = runpy.run_path(str(Path(__file__).parents[1] / "tests/executorch/pte.py"))["sample"]
    return [sample(inline=False), sample(inline=True)]


def coreml_files() -> dict[str, list[bytes]]:
    tests = Path(__file__).parents[1] / "tests"
    sys.path.append(str(tests))
    return dict(runpy.run_path(str(tests / "coreml/writer.py"))["fuzz_seeds"]())


def npy_files() -> list[bytes]:
    grid = np.arange(8).reshape(2, 2, 2)
    files = []
    for i, array in enumerate([grid.astype("<f4"), grid.T.astype(">c8"), grid > 3, grid[:0], np.array(1.5)]):
        stream = io.BytesIO()
        np.lib.format.write_array(stream, array, version=(i % 3 + 1, 0))
        files.append(stream.getvalue())
    return files


def onnx_tensors() -> list[bytes]:
    numbers = sorted(set(helper.get_all_tensor_dtypes()) - {TensorProto.STRING})
    tensors = [helper.make_tensor("x", number, [2, 2], [1, 1, 1, 1]) for number in numbers]
    return [tensor.SerializeToString() for tensor in [*tensors, numpy_helper.from_array(np.eye(2), "x")]]


def saved_state() -> bytes:
    tensor = {"dtype": "uint8", "shape": [2, 1]}
    state = [{"input": "past", "tensor": tensor}, {"input": "unstarted", "tensor": None}]
    header = json.dumps({"model": "digest", "position": 2, "state": state, "hidden": tensor}).encode()
    return b"RBSTATE\0" + (1).to_bytes(4, "little") + len(header).to_bytes(4, "little") + header + bytes(4)


def safetensors(shapes: dict[str, list[int]]) -> bytes:
    entries, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * int(np.prod(shape))
        entries[f"base_model.model.{name}"] = {"dtype": "F16", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps({"__metadata__": {"format": "pt"}, **entries}).encode()
    return len(header).to_bytes(8, "little") + header + bytes(end)


def peft_adapters() -> list[bytes]:
    linear = {"q.lora_A.weight": [2, 3], "q.lora_B.weight": [4, 2], "q.lora_magnitude_vector": [4]}
    convolution = {"c.lora_A.default.weight": [2, 1, 3], "c.lora_B.default.weight": [4, 2, 1]}
    embedding = {"e.lora_embedding_A": [2, 3], "e.lora_embedding_B": [4, 2], "e.base_layer.weight": [3, 4]}
    return [safetensors(shapes) for shapes in (linear, convolution, embedding, {"h.weight": [2, 2], "h.bias": [2]})]


def peft_configs() -> list[bytes]:
    plain = {
        "peft_type": "LORA",
        "r": 1,
        "lora_alpha": 2,
        "bias": "none",
        "init_lora_weights": "eva",
        "use_dora": False,
    }
    patterns = {"r": 4, "rank_pattern": {"0.query": 1}, "alpha_pattern": {r"^layer\.\d+\.(key|query)": 3}}
    return [json.dumps(config).encode() for config in (plain, {**plain, **patterns, "use_rslora": True})]


def tflite_adapters() -> list[bytes]:
    writer = runpy.run_path(str(Path(__file__).parents[1] / "tests/tflite_writer.py"))
    families = [
        ("lora_atten_q_a_prime_weight_0", "lora_atten_q_b_prime_weight_0"),
        ("post_w_prime_left_1", "transformer.layer_1.attn.attn_vec_einsum.w_prime_right"),
        ("lora_audio_ff1_l1_a_weight_0", "lora_param_tensor"),
    ]
    graphs = [writer["Graph"](None).constant(a, np.eye(2)).constant(b, np.eye(2), "float16") for a, b in families]
    return [writer["serialise"](graph) for graph in graphs]


def onnx_adapter(scratch: Path) -> bytes:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    value = onnxruntime.OrtValue.ortvalue_from_numpy(np.eye(2, dtype="f4"))
    adapter = onnxruntime.AdapterFormat()
    adapter.set_parameters({"fc.lora_A.weight": value, "fc.lora_B.MatMul.weight": value})
    adapter.export_adapter(str(scratch / "seed.onnx_adapter"))
    return (scratch / "seed.onnx_adapter").read_bytes()


def as_json(value: object) -> bytes:
    return json.dumps(value).encode()


def rewritable_models() -> list[bytes]:
    """A projection to logits, and the node that rabbet's own kernel replaces."""
    weight = numpy_helper.from_array(np.ones((2, 3), "f4"), "lm_head.weight")
    head = [helper.make_node("Relu", ["q"], ["h"]), helper.make_node("MatMul", ["h", weight.name], ["logits"], "/head")]
    names = ["q", "k", "v", "state", "decay", "beta"]
    attention = helper.make_node(
        "LinearAttention", names, ["logits", "final"], domain="com.microsoft", q_num_heads=1, kv_num_heads=1
    )
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, "n", 2]) for name in names]
    logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, "n", 3])
    opsets = [helper.make_opsetid("", 22), helper.make_opsetid("com.microsoft", 1)]
    graphs = [helper.make_graph(nodes, "main", inputs, [logits], [weight]) for nodes in (head, [attention])]
    return [helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString() for graph in graphs]


def json_corpora() -> dict[str, list[bytes]]:
    config = (Path(__file__).parents[1] / "tests/decoders/genai-llama/genai_config.json").read_bytes()
    module = {"path": "q", "names": ["MatMul_1", "out", "w"], "kind": 0, "shape": [2, 2], "print": [1, 2, 3]}
    given, result, variable = ([cell, TensorProto.FLOAT, False, [2]] for cell in range(3))
    steps = [
        {"blob": 0, "inputs": [given], "outputs": [result]},
        {"blob": -1, "inputs": [result], "outputs": [variable]},
    ]
    method = {"inputs": [given], "outputs": [result], "steps": steps}
    feature = ["x", 0x10020, [[[1, 2], [4, 2]]]]
    message = as_json({"status": "ok", "tensors": [["y", TensorProto.FLOAT, [2, 1]]]})
    version_1 = b'{"version": 1, "checksum": "' + b"0" * 32 + b'", "content": {}}\n'
    return {
        "adapter_map": [as_json({"layers.0.q": "MatMul_1"}) + b"\0" + as_json({"modules": [module], "traces": {}})],
        "cache_record": [version_1, message],
        "coreml_record": [as_json({"folder": "m", "function": "f", "inputs": [feature], "outputs": [feature]})],
        "genai_config": [config],
        "labels": [b"cat\r\ndog\r\n", as_json(["cat", ["n1", "dog"]]), as_json({"id2label": {"0": "cat"}})],
        "program_plan": [
            as_json({"blobs": 1, "cells": [[0, 8, -1], [0, 8, -1], [2, 8, 0]], "methods": [method, None]})
        ],
        "channel": [message + b"\n" + bytes(8)],
    }


def sentencepiece_models() -> list[bytes]:
    message = BUNDLES["message"]
    typed = [("<unk>", 2), ("<s>", 3), ("<t>", 4), ("<0xC3>", 6), *((text, 1) for text in ("\u2581", "a", "b", "ab"))]
    pieces = [(1, message((1, text), (2, -float(rank)), (3, kind))) for rank, (text, kind) in enumerate(typed)]
    return [message(*pieces, (2, message((3, kind))), (3, message((3, kind - 1)))) for kind in (1, 2)]


def bundles(scratch: Path) -> list[bytes]:
    message, token, section = BUNDLES["message"], BUNDLES["token"], BUNDLES["Section"]
    affixes, sampler = message((1, message((1, "<t>"), (2, "b")))), message((1, 2), (2, 4), (3, 0.5), (4, 1.0))
    settings = message((1, token("<s>")), (2, token([2, 5])), (2, token("ab")), (3, affixes), (4, sampler), (5, 8))
    decoder, embedder = tflite_models(scratch)[::-2]
    rest = section(5, settings), section(3, decoder), section(3, embedder, {"model_type": "tf_lite_embedder"})
    words = json.dumps(SAMPLES["tiny_tokenizers"]()[0]).encode()
    tokenizers = section(4, sentencepiece_models()[1]), BUNDLES["deflated"](words)
    return [BUNDLES["bundle"](tokenizer, *rest, alignment=512) for tokenizer in tokenizers]


def corpora(scratch: Path) -> dict[str, list[bytes]]:
    port = {"name": "x", "dtype": "float32", "dimensions": [[-1, "batch"], [3, None]]}
    others = [bytes(16), b"<!DOCTYPE html><html>", b"version https://git-lfs", b"PK\x03\x04 archive/data.pkl"]
    files = npy_files() + onnx_tensors() + LITERALS + others
    return {
        **coreml_files(),
        **json_corpora(),
        "flags": [line.replace(" ", "\0").encode() for line in COMMAND_LINES],
        "literal": [bytes([dtype]) + text for text in LITERALS for dtype in (TensorProto.FLOAT, TensorProto.INT64)],
        "litertlm": bundles(scratch),
        "sentencepiece": sentencepiece_models(),
        "media": [
            b"\xff\xd8\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6" + bytes(8),
            b"RIFF....WAVE",
            b"\x89PNG\r\n\x1a\n\0\0\0\x16eXIfMM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6" + bytes(8),
        ],
        "npy": npy_files(),
        "onnx_adapter": [onnx_adapter(scratch)],
        "onnx_model": onnx_models(scratch),
        "onnx_rewrite": rewritable_models() + onnx_models(scratch),
        "onnx_tensor": onnx_tensors(),
        "openvino_blob": [b"RR_UPCVO" + bytes(4) + (8).to_bytes(8, "little") + b"2026.5.1"],
        "openvino_ir": [openvino_ir(scratch)],
        "ort_model": [ort_model(scratch)],
        "peft_config": peft_configs(),
        "pte": programs(),
        "safetensors": peft_adapters(),
        "saved_state": [saved_state()],
        "signature": [json.dumps({"inputs": [port], "outputs": [port, port, {"name": "y"}]}).encode()],
        "tensor_file": [bytes([TensorProto.FLOAT, 0xFF, 0]) + content for content in files],
        "tflite_adapter": tflite_adapters(),
        "tflite_model": tflite_models(scratch),
        "template": [source.encode() for source in SAMPLES["CONSTRUCTS"]],
        "tokenizer": [json.dumps(pipeline).encode() for pipeline in SAMPLES["tiny_tokenizers"]()],
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, seeds in corpora(Path(scratch)).items():
            folder = Path(sys.argv[1]) / name
            folder.mkdir(parents=True, exist_ok=True)
            for i, seed in enumerate(seeds):
                (folder / f"seed-{i}").write_bytes(seed)


if __name__ == "__main__":
    main()
