"""Writes Core ML models and blobs. As a script, it writes the models that test_backend.c opens."""

import json
import struct
import sys
from pathlib import Path

from executorch.pte import Call, Program, tensor

F16, F32, I32 = 65552, 65568, 131104
MANIFEST = {"rootModelIdentifier": "r", "itemInfoEntries": {"r": {"path": "com.apple.CoreML/model.mlmodel"}}}
SPEC, WEIGHTS = "Data/com.apple.CoreML/model.mlmodel", "Data/com.apple.CoreML/weights/weight.bin"


def varint(value: int) -> bytes:
    value &= 2**64 - 1
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, *values: int | str | bytes) -> bytes:
    def one(value: int | str | bytes) -> bytes:
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        content = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(content)) + content

    return b"".join(map(one, values))


def array(name: str, *shape: int, dtype: int = F32, ranges=()) -> bytes:
    bounds = field(31, field(1, *(field(1, low) + field(2, high) for low, high in ranges))) if ranges else b""
    return field(1, name) + field(3, field(5, field(1, *shape) + field(2, dtype) + bounds))


def operation(kind: str, name: str, dtype: int = 11, weights: str = "") -> bytes:
    result = field(1, name) + field(2, field(1, field(1, dtype) + field(3, field(1, field(1, 3)))))
    value = field(5, field(1, "val") + field(2, field(5, field(1, weights) + field(2, 64)))) if weights else b""
    return field(1, kind) + field(3, result) + value


def function(name: str, output_count: int, weights: str) -> bytes:
    steps = [operation("const", "w", weights=weights), operation("cast", "flag", 1), operation("ab", "inner")]
    block = field(2, *["result"] * output_count) + field(3, *steps)
    return field(1, name) + field(2, field(2, "CoreML8") + field(3, field(1, "CoreML8") + field(2, block)))


def spec(inputs, outputs, states=(), functions=(), weights: str = "@model_path/weights/weight.bin") -> bytes:
    """All the functions have the same features, and the last is the default."""
    if functions:
        features = field(2, *inputs) + field(3, *outputs)
        description = field(20, *(field(1, name) + features for name in functions)) + field(21, functions[-1])
    else:
        description = field(1, *inputs) + field(10, *outputs) + field(13, *states)
    program = field(2, *(function(name, len(outputs), weights) for name in functions or ["main"]))
    return field(1, 9) + field(2, description) + field(502, program)


def increment(**settings) -> bytes:
    return spec([array("x", 3)], [array("y", 3)], **settings)


def package(model: bytes) -> dict[str, bytes]:
    return {"Manifest.json": json.dumps(MANIFEST).encode(), SPEC: model, WEIGHTS: bytes(128)}


def write(folder: Path, files: dict[str, bytes]) -> Path:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def archive(files: dict[str, bytes], edit=lambda nodes: None) -> bytes:
    content = bytearray()
    nodes: list[dict] = []

    def add(prefix: str) -> int:
        if prefix[:-1] in files:
            data = files[prefix[:-1]]
            nodes.append({"kind": 0, "dataRegion": {"offset": len(content), "size": len(data)}})
            content.extend(data)
        else:
            names = dict.fromkeys(name.removeprefix(prefix).split("/")[0] for name in files if name.startswith(prefix))
            nodes.append({"kind": 1, "children": {name: add(f"{prefix}{name}/") for name in names}})
        return len(nodes) - 1

    add("")
    edit(nodes)
    return bytes(content) + json.dumps({"nodes": nodes}).encode()[::-1]


def blob(files: dict[str, bytes], metadata=None, folder: str = "model.mlpackage", **settings) -> bytes:
    text = json.dumps(metadata or {"inputNames": ["x"], "outputNames": ["y"]}).encode()
    return archive({"metadata.json": text} | {f"{folder}/{name}": data for name, data in files.items()}, **settings)


def program(content: bytes, *shape: int, dtype: str = "float32", arguments=(0, 1)) -> bytes:
    values = [tensor(*shape, dtype=dtype, place=(1, 0)), tensor(*shape, dtype=dtype, place=(1, 64))]
    return Program().method("forward", values, [0], [1], Call(content, list(arguments), {}, "CoreMLBackend")).to_bytes()


def metadata() -> bytes:
    """The metadata.json of a compiled model."""
    x = {"name": "x", "type": "MultiArray", "dataType": "Float16", "shape": "[1, 10]"}
    flexible = {"hasShapeFlexibility": "1", "shapeRange": "[[1, 4], [10, 10]]"}
    schemas = {"inputSchema": [x | flexible], "outputSchema": [x | {"name": "y", "dataType": "Int32"}]}
    facts = {"computePrecision": "Mixed (Float16, Int32)", "mlProgramOperationTypeHistogram": {"Ios16.mul": 2}}
    return json.dumps([schemas | facts | {"modelType": {"name": "MLModelType_mlProgram"}}]).encode()


def fuzz_seeds() -> dict[str, list[bytes]]:
    features = field(1, array("x", 2, ranges=[(1, -1)])) + field(10, array("y"))
    network = field(1, 4) + field(2, features) + field(500, field(1, field(3, "inner")))
    data = struct.pack("<I24xQ7s32xQ", 502, 7, b"generic", len(features)) + features + struct.pack("<I", 502)
    compiled = blob({"coremldata.bin": data}, folder="model.mlmodelc")
    return {
        "coreml_spec": [increment(), increment(functions=["a", "b"]), network],
        "coreml_folder": [json.dumps(MANIFEST).encode(), metadata(), data],
        "coreml_blob": [blob(package(increment())), compiled, b'CMJR{"version":1,"key":"key","functionName":"a"}'],
    }


def main(folder: Path) -> None:
    models = {
        "increment": increment(),
        "grid": spec([array("x", 2, 3, dtype=F16)], [array("y", 2, 3, dtype=F16)]),
        "flexible": spec([array("x", 2, ranges=[(2, 4)])], [array("y")]),
        "stateful": increment(states=[array("total", 3)]),
        "functions": increment(functions=["first", "second"]),
    }
    for name, model in models.items():
        write(folder / f"{name}.mlpackage", package(model))
    good = blob(package(increment()))
    programs = {
        "increment": program(good, 3),
        "bad_blob": program(good[:-9], 3),
        "bad_metadata": program(blob(package(increment()), {"inputNames": ["z"], "outputNames": ["y"]}), 3),
        "bad_model": program(blob(package(increment()[:-9])), 3),
        "bad_count": program(good, 3, arguments=(0, 0, 1)),
        "bad_shape": program(good, 4),
    }
    write(folder, {f"{name}.pte": content for name, content in programs.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
