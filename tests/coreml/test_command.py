"""Core ML's formats through the command: the real writers' files, folders as sources, and blobs."""

import json
from pathlib import Path

import numpy as np
import pytest
from cli.driver import BUILD, Command, assert_same, shared_folder
from coreml import writer
from coreml.writer import I32, SPEC, WEIGHTS, array, blob, field, increment, package, program, spec, write
from executorch.pte import Call, Program, tensor

WORKER = str(BUILD / "tests/coreml/coreml_worker")
TYPES = {"FLOAT16": "float16", "FLOAT32": "float32"}
REAL = ["cnn_fp16", "cnn_enumerated", "mlp_range", "stateful", "multifunction"]
RESULT = np.array([2, 3, 4], "f4")


@pytest.fixture
def mac(rabbet: Command) -> Command:
    double = BUILD / "tests/coreml/libcoreml_double.so"
    rabbet.environment |= {"RABBET_COREML_LIB": str(double), "RABBET_WORKER": WORKER}
    return rabbet


def save(name: str, content: bytes) -> str:
    Path(name).write_bytes(content)
    return name


def expected_port(feature: dict) -> tuple:
    kind = feature["type"]["multiArrayType"]
    shapes = [item["shape"] for item in kind.get("enumeratedShapes", {}).get("shapes", [])] or [kind.get("shape")]
    if "shapeRange" in kind:
        shapes = [[item[end] for item in kind["shapeRange"]["sizeRanges"]] for end in ("lowerBound", "upperBound")]
    shape = shapes[0] and [int(sizes[0]) if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True)]
    return feature["name"], TYPES[kind["dataType"]], shape


def ports(described: list[dict]) -> list[tuple]:
    def fixed(size):
        return size if isinstance(size, int) and size >= 0 else None

    return [(port["name"], port["dtype"], port["shape"] and list(map(fixed, port["shape"]))) for port in described]


@pytest.mark.parametrize("name", [f"{name}.mlpackage" for name in REAL] + ["cnn_neuralnetwork.mlmodel"])
def test_inspect_agrees_with_coremltools(rabbet, name):
    folder = shared_folder("coreml")
    expected = json.loads((folder / "descriptions.json").read_text())[name]
    report = rabbet.json("inspect", folder / name)
    assert report["format"] == name.split(".")[1]
    assert int(report["specification_version"]) == expected["specificationVersion"]
    assert report.get("default_function") == expected["description"].get("defaultFunctionName")
    functions = expected["description"].get("functions", [expected["description"]])
    entries = {entry["name"]: entry for entry in report["entries"]}
    assert len(entries) == len(functions)
    for function in functions:
        entry = entries[function.get("name", "")]
        assert ports(entry["inputs"]) == list(map(expected_port, function["input"]))
        assert ports(entry["outputs"]) == list(map(expected_port, function["output"]))
        assert entry["stateful"] == ("state" in function)


@pytest.mark.parametrize(
    ("name", "case", "precision"),
    [("cnn_enumerated.mlpackage", "cnn_24x32", "f16"), ("cnn_neuralnetwork.mlmodel", "cnn", "f32")],
)
def test_real_models_reach_the_vendor(mac, name, case, precision):
    folder = shared_folder("coreml")
    report = mac.json("run", folder / name, "--input", folder / f"{case}.input.image.npy")
    assert (report["backend"], report["isolation"], report["precision"]) == ("coreml", "process", precision)


def test_a_real_program_passes_its_arguments_in_the_blobs_order(mac):
    a, b = np.arange(16, dtype="f4").reshape(2, 8), np.ones((2, 6), "f4")
    np.save("a.npy", a)
    np.save("b.npy", b)
    outputs = mac.outputs(shared_folder("pte") / "mlp.coreml.pte", "--input", "a.npy", "--input", "b.npy")
    assert_same(outputs["output_0"], a.ravel()[:8].reshape(2, 4) - 1 + len("aten_linear_default_3"))
    assert_same(outputs["output_1"], a.ravel()[:6].reshape(2, 3) - 1 + len("aten_tanh_default"))


@pytest.mark.parametrize(
    ("folder", "name", "skipped"),
    [("coreml", "stateful.mlpackage", {"repeat", "saved state"}), ("pte", "mlp.coreml.pte", {"reset", "saved state"})],
)
def test_the_self_test_passes(mac, folder, name, skipped):
    checks = mac.json("devices", "--self-test", shared_folder(folder) / name)["checks"]
    assert {check["name"] for check in checks if check["result"] != "passed"} == skipped


def test_a_real_blob_is_described_bare(rabbet):
    path = shared_folder("pte") / "mlp.coreml.pte"
    content = path.read_bytes()
    size = rabbet.json("inspect", path)["delegates"][0]["bytes"]
    report = rabbet.json("inspect", save("blob", content[content.index(b'{"inputNames"') :][:size]))
    assert report["format"] == "coreml-blob"
    assert ports(report["inputs"]) == [("b", "float32", [2, 6]), ("a", "float32", [2, 8])]


def test_a_bare_blob_runs_and_may_need_its_format_named(mac):
    content = blob(package(increment()), {"outputNames": ["y"], "inputNames": ["x"]})
    assert_same(mac.outputs(save("blob", content), "--format=coreml-blob", "--input=[1,2,3]")["y"], RESULT)
    assert mac.json("inspect", "blob")["format"] == "coreml-blob"


def test_types_and_scalars_that_core_ml_lacks_are_converted(mac):
    content = blob(package(spec([array("x", 1, dtype=I32)], [array("y", 1, dtype=I32)])))
    model = save("wide.pte", program(content, dtype="int64"))
    assert_same(mac.outputs(model, "--input=16777217")["output_0"], np.array(16777218, "i8"))
    assert "is 4294967296, which does not fit int32" in mac.error("run", model, "--input=4294967296")


def test_methods_that_refer_to_one_model_share_its_compiled_form(mac):
    names = {"inputNames": ["x"], "outputNames": ["y"]}
    whole = Program()
    metadata = {"methods": {"forward": names, "other": names}}
    whole.name_data("key", blob(package(increment(functions=["forward", "other"])), metadata))
    for name in metadata["methods"]:
        reference = b"CMJR" + json.dumps({"version": 1, "key": "key", "functionName": name}).encode()
        values = [tensor(3, place=(1, 0)), tensor(3, place=(1, 16))]
        whole.method(name, values, [0], [1], Call(reference, [0, 1], {}, "CoreMLBackend"))
    model = save("two.pte", whole.to_bytes())
    assert_same(mac.outputs(model, "--input=[1,2,3]")["output_0"], RESULT)
    assert len(list(mac.cache.glob("entries/*/*.mlmodelc"))) == 1
    assert_same(mac.outputs(model, "--entry=other", "--input=[1,2,3]")["output_0"], RESULT + 100)


def compiled_files(mac: Command) -> dict[str, bytes]:
    mac("compile", write(Path("source.mlpackage"), package(increment())))
    (folder,) = mac.cache.glob("entries/*/model.mlmodelc")
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_compiled_model_is_granted_to_a_confined_worker_and_keyed_by_all_its_files(mac):
    files = compiled_files(mac)
    del mac.environment["RABBET_WORKER"]
    model = write(Path("model.mlmodelc"), files)
    assert_same(mac.outputs(f"{model}/", "--input=[1,2,3]")["y"], RESULT)
    assert mac.json("compile", model)["cache"] == "hit"
    (model / "weights/weight.bin").rename(model / "weights/weights.bin")
    assert mac.json("compile", model)["cache"] == "miss"
    (model / "weights/secret").symlink_to(Path(save("secret", b"text")).absolute())
    assert "outside the model's folder" in mac.error("compile", model)
    inside = save("compiled.pte", program(blob(files, folder="model.mlmodelc"), 3))
    assert_same(mac.outputs(inside, "--input=[1,2,3]")["output_0"], RESULT)


def test_a_compiled_model_is_described_by_its_metadata(rabbet):
    report = rabbet.json("inspect", write(Path("m"), {"coremldata.bin": b"?", "metadata.json": writer.metadata()}))
    assert (report["format"], report["compute_precision"], report["nodes"]) == ("mlmodelc", "f16", 2)
    assert ports(report["inputs"]) == [("x", "float16", [None, 10])]
    assert ports(report["outputs"]) == [("y", "int32", [1, 10])]


def test_a_compiled_models_functions_are_its_entries(rabbet):
    (whole,) = json.loads(writer.metadata())
    listed = whole["outputSchema"][0] | {"hasShapeFlexibility": "1", "enumeratedShapes": "[[1, 10], [1, 20]]"}
    second = whole | {"name": "second", "inputSchema": [listed], "stateSchema": [{"name": "s", "type": "State"}]}
    whole |= {"functions": [whole | {"name": "first"}, second], "defaultFunctionName": "second"}
    files = {"coremldata.bin": b"?", "metadata.json": json.dumps([whole]).encode()}
    entries = rabbet.json("inspect", write(Path("m"), files))["entries"]
    assert [(entry["name"], entry["stateful"]) for entry in entries] == [("second", True), ("first", False)]
    assert ports(entries[0]["inputs"]) == [("y", "int32", [1, None])]


def test_a_packages_weights_are_in_the_key(mac):
    model = write(Path("m.mlpackage"), package(increment()))
    assert [mac.json("compile", model)["cache"] for _ in range(2)] == ["miss", "hit"]
    write(model, {WEIGHTS: b"\1" * 128})
    assert mac.json("compile", model)["cache"] == "miss"


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"Manifest.json": b"{"}, "Manifest.json is damaged"),
        ({"Manifest.json": json.dumps(writer.MANIFEST).replace("com.", "../").encode()}, "outside the package"),
        ({SPEC: increment()[:-5]}, "damaged or cut short"),
        ({SPEC: increment(weights="@model_path/../../Manifest.json")}, "outside the model's folder"),
        ({SPEC: increment() + field(556, b"")}, "linked or custom"),
        ({SPEC: spec([field(1, "x") + field(3, field(4, b""))], [array("y")])}, "'x' is an image"),
        ({WEIGHTS: bytes(100)}, "is cut short"),
        ({WEIGHTS: b"version https://git-lfs" + bytes(200)}, "Git LFS pointer"),
    ],
)
def test_a_wrong_package_is_explained(mac, change, phrase):
    assert phrase in mac.error("compile", write(Path("m.mlpackage"), package(increment()) | change))


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [
        (lambda nodes: nodes[-1]["children"].update({"..": 0}), "not a safe name"),
        (lambda nodes: nodes[-1]["children"].update({"a/b": 0}), "not a safe name"),
        (lambda nodes: nodes[-1]["children"].update(loop=len(nodes) - 1), "no file or folder of its own"),
        (lambda nodes: nodes[-1]["children"].update(twin=0), "no file or folder of its own"),
        (lambda nodes: nodes[1]["dataRegion"].update(offset=-1), "lies outside"),
        (lambda nodes: nodes[1]["dataRegion"].update(size=2**62), "lies outside"),
        (lambda nodes: nodes.clear(), "does not end with an index"),
    ],
)
def test_every_name_and_range_of_a_blob_is_checked(rabbet, edit, phrase):
    assert phrase in rabbet.error("inspect", save("blob", blob(package(increment()), edit=edit)))


def test_a_compiled_model_that_is_a_pointer_is_explained(rabbet):
    folder = write(Path("m.mlmodelc"), {"coremldata.bin": b"version https://git-lfs.github.com/spec/v1\n"})
    assert "git lfs pull" in rabbet.error("inspect", folder)


def test_the_stand_in_is_never_found_unasked(rabbet):
    assert "comes with macOS" in rabbet.error("compile", write(Path("m.mlpackage"), package(increment())))
