"""ExecuTorch programs and bare blobs, through the command."""

import platform
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import NO_RUNTIMES, USAGE, assert_same, shared_folder
from cli.models import write
from executorch.blobs import blob, openvino, ops, square, subtract
from executorch.pte import Call, Kernel, Program, scalar, tensor, union

RELEASE = openvino.get_version().split("-")[0]
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2"}
PAIR = [tensor(2), tensor(2)]


def save(program: Program) -> Path:
    return write("model.pte", program.to_bytes())


def floats(*values) -> np.ndarray:
    return np.array(values, np.float32)


def needs_the_exporters_machine() -> None:
    if RELEASE != "2026.5.1" or platform.machine() != "x86_64" or "avx2" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("the exporter's blobs need OpenVINO 2026.5.1 and AVX2")


@pytest.mark.parametrize(("source", "stem"), [("pte", "cnn"), ("pte", "mlp"), ("pte-vtables", "mlp.shared-vtables")])
def test_the_exporters_files_give_their_expected_outputs(rabbet, source, stem):
    needs_the_exporters_machine()
    folder, name = shared_folder("pte"), stem.split(".")[0]
    line = [shared_folder(source) / f"{stem}.openvino-2026.5.1.pte"]
    line += [f"--input={path}" for path in sorted(folder.glob(f"{name}.input*.npy"))]
    expected = [np.load(path) for path in sorted(folder.glob(f"{name}.expected*.npy"))]
    for cache in ("miss", "hit"):
        report = rabbet.json("run", *line, "--output-dir=out", env=AVX2)
        assert (report["backend"], report["device"], report["cache"]) == ("openvino", "cpu", cache)
        for output, values in zip(report["outputs"], expected, strict=True):
            np.testing.assert_allclose(np.load(output["file"]), values, rtol=0, atol=1e-6, strict=True)


def test_a_blob_for_another_instruction_set_is_refused_even_after_it_was_cached(rabbet):
    needs_the_exporters_machine()
    model = shared_folder("pte") / "mlp.openvino-2026.5.1.pte"
    rabbet("compile", model, env=AVX2)
    message = rabbet.error("compile", model, env={"ONEDNN_MAX_CPU_ISA": "AVX"})
    assert "OpenVINO 2026.5.1 cannot import the blob, which says 'meta=1.0;ov=2026.5.1;isa=Intel AVX2'" in message
    rabbet("compile", model, env=AVX2)


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("mlp.openvino-2025.4.1", [f"OpenVINO {RELEASE} cannot", "does not name its release", "RABBET_OPENVINO_LIB"]),
        ("partial.openvino-2026.5.1", ["the kernel aten::expm1.out"]),
        ("cnn.xnnpack", ["the delegate XnnpackBackend"]),
        ("cnn.coreml", ["coreml is not available", "comes with macOS"]),
    ],
)
def test_the_exporters_other_files_are_refused_by_name(rabbet, name, phrases):
    message = rabbet.error("compile", shared_folder("pte") / f"{name}.pte")
    assert all(phrase in message for phrase in phrases), message


@pytest.mark.parametrize(
    ("name", "delegates", "written_by", "operators"),
    [
        (
            "partial.openvino-2026.5.1",
            ["OpenvinoBackend"] * 2,
            "meta=1.0;ov=2026.5.1;isa=Intel AVX2",
            ["aten::expm1.out"],
        ),
        ("cnn.openvino-2025.4.1", ["OpenvinoBackend"], None, []),
        ("cnn.xnnpack", ["XnnpackBackend"], None, []),
        ("cnn.coreml", ["CoreMLBackend"], "coremltools 9.0", []),
    ],
)
def test_inspect_needs_no_runtime(rabbet, name, delegates, written_by, operators):
    report = rabbet.json("inspect", shared_folder("pte") / f"{name}.pte", env=NO_RUNTIMES)
    assert report["format"] == "executorch"
    assert [(note["id"], note["written_by"]) for note in report["delegates"]] == [(id, written_by) for id in delegates]
    assert [operator["name"] for operator in report["operators"]] == operators
    shape = [1, 3, 16, 16] if name.startswith("cnn") else [2, 8]
    assert [(port["name"], port["dtype"], port["shape"]) for port in report["inputs"]] == [
        ("input_0", "float32", shape)
    ]


@pytest.mark.parametrize("inline", [False, True])
def test_calls_pass_on_results_constants_and_views(rabbet, inline):
    program = Program(inline)
    program.name_data("unused", b"bytes")
    # The second result takes the input's place, and the last value is a view of it.
    values = [tensor(2, place=(1, 0)), tensor(2, data=program.constant(floats(1, 2))), tensor(2, place=(1, 16))]
    values += [tensor(2, place=(1, 0)), tensor(2, 1, place=(1, 0))]
    program.method("forward", values, [0], [4, 2, 2, 1], Call(subtract(), [0, 1, 2]), Call(square(), [2, 3]))
    outputs = rabbet.outputs(save(program), "--input=[4,7]")
    expected = [floats([9], [25]), floats(3, 5), floats(3, 5), floats(1, 2)]
    for actual, values in zip(outputs.values(), expected, strict=True):
        assert_same(actual, values)


def test_each_method_is_an_entry_and_fails_alone(rabbet):
    program = Program().method("kernel", PAIR, [0], [1], Kernel("aten::abs.out", [0, 1]))
    program.method("elsewhere", PAIR, [0], [1], Call(square(), [0, 1], {"device": b"NPU.7"}))
    program.method("forward", PAIR, [0], [1], Call(square(), [0, 1]))
    model = save(program.method("facts", [scalar(-7), scalar(0.5), scalar(True)], [], [0, 1, 2]))
    assert_same(rabbet.outputs(model, "--input=[2,3]")["output_0"], floats(4, 9))
    facts = rabbet.outputs(model, "--entry=facts").values()
    assert [(fact.dtype.name, fact.tolist()) for fact in facts] == [("int64", -7), ("float64", 0.5), ("bool", True)]
    assert "aten::abs.out" in rabbet.error("compile", model, "--entry=kernel", env=NO_RUNTIMES)
    assert "compiled for NPU.7: openvino has no device" in rabbet.error("compile", model, "--entry=elsewhere")
    assert "it has kernel, elsewhere, forward, facts" in rabbet.error("compile", model, "--entry=missing")


def test_a_blob_with_a_rotary_embedding_is_warned_of(rabbet):
    def rotate(x, cosines, sines):
        def part(start, stop):
            return ops.slice(x, [start], [stop], [1], [3])

        return [x * cosines + ops.concat([ops.negative(part(4, 2**31 - 1)), part(0, 4)], -1) * sines]

    model = write("model.bin", blob(rotate, [1, 2, 3, 8], [1, 1, 3, 8], [1, 1, 3, 8]))
    assert "rotary embedding" in rabbet("compile", model, "--format=openvino-blob").err


def test_a_dynamic_shape_stays_within_its_bound(rabbet):
    twice = blob(lambda a: [a + a], [-1])
    values = [tensor(3, dynamic=True)] * 3
    model = save(Program().method("forward", values, [0], [2], Call(twice, [0, 1]), Call(twice, [1, 2])))
    assert_same(rabbet.outputs(model, "--input=[1,2]")["output_0"], floats(4, 8))
    assert "at most float32 [3]" in rabbet.error("run", model, "--input=[1,2,3,4]")


def test_a_number_reaches_a_delegate_as_it_was_exported(rabbet):
    scale = blob(lambda a, n: [a * ops.convert(n, np.float32)], [2], [1], dtypes=[np.float32, np.int64])
    model = save(Program().method("forward", [*PAIR, scalar(3)], [0, 2], [1], Call(scale, [0, 2, 1])))
    assert_same(rabbet.outputs(model, "--input=[1,2]", "--input=3")["output_0"], floats(3, 6))
    assert "exported with" in rabbet.error("run", model, "--input=[1,2]", "--input=4")


def test_a_spec_ends_at_its_length(rabbet):
    # Four bytes need no padding, so other bytes follow them at once.
    specs = {"before": b"xxxx", "device": b"TPU0", "binary": b"\x00\xff"}
    model = save(Program().method("forward", PAIR, [0], [1], Call(square(), [0, 1], specs)))
    assert [spec["value"] for spec in rabbet.json("inspect", model)["delegates"][0]["specs"]] == [
        "xxxx",
        "TPU0",
        "0x00ff",
    ]
    assert "has no device 'TPU0';" in rabbet.error("compile", model)


def test_a_program_runs_only_where_it_was_compiled_for(rabbet):
    model = save(Program().method("forward", PAIR, [0], [1], Call(square(), [0, 1])))
    rabbet("compile", model, "--device=cpu", "--backend=openvino", "--sandbox=off")
    assert "compiled for CPU, and cannot run on 'gpu'" in rabbet.error("compile", model, "--device=gpu")
    assert "does not take the openvino-blob format" in rabbet.error("compile", model, "--backend=onnxruntime")


@pytest.mark.parametrize(
    ("values", "steps", "phrase"),
    [
        ([tensor(1, 2, 2, 2, order=[0, 2, 3, 1]), tensor(2)], [], "dim order"),
        ([*PAIR, tensor(2, data=1, external=True, name="w")], [[0, 2, 1]], "external tensor, kept in a .ptd file: w"),
        ([tensor(2), scalar("text")], [], "returns a string"),
        (PAIR, [union(4, {})], "control flow"),
        (PAIR, [[0, 1]], "passes 2 arguments to a delegate of 2 inputs and 1 outputs"),
        ([tensor(3), tensor(2)], [[0, 0, 1]], "has float32 [3] where its delegate's input_0 is float32 [2]"),
        ([*PAIR, tensor(2)], [[0, 2, 1]], "which no call has written"),
        ([tensor(2, place=(1, 0)), tensor(1, place=(1, 4))], [], "which no call has written"),
        ([tensor(2, place=(1, 0)), tensor(1, place=(1, 0))], [], "only a part"),
        (PAIR, [[0, 0, 1], Kernel("aten::copy_", [0, 1])], "writes to an input"),
        ([tensor(1), tensor(2, place=(1, 0))], [Kernel("aten::copy_", [1, 0])], "broadcasts"),
    ],
)
def test_what_cannot_run_is_named(rabbet, values, steps, phrase):
    steps = [Call(subtract(), step) if isinstance(step, list) else step for step in steps]
    assert phrase in rabbet.error("compile", save(Program().method("forward", values, [0], [1], *steps)))


def test_a_view_into_a_result_is_not_taken_for_the_value_that_lay_there(rabbet):
    values = [tensor(2, place=(1, 8)), tensor(4, place=(1, 64)), tensor(4, place=(1, 0)), tensor(2, place=(1, 8))]
    program = Program().method("forward", values, [0, 1], [3], Call(blob(lambda a: [a * a], [4]), [1, 2]))
    assert "only a part" in rabbet.error("compile", save(program))


def test_a_bare_blob_opens_when_its_format_is_named(rabbet):
    model = write("model.bin", blob(lambda a, b: [a - b, a * b], [-1], [1]))
    line = (model, "--format=openvino-blob", "--input=[5,7]", "--input=[2]")
    outputs = rabbet.outputs(*line, "--option=device=CPU")
    assert_same(outputs["output_0"], floats(3, 5))
    assert_same(outputs["output_1"], floats(10, 14))
    assert "has no device 'NPU.7'" in rabbet.error("run", *line, "--option=device=NPU.7")
    assert "open it with the format 'openvino-blob'" in rabbet.error("compile", model)


def test_a_named_format_must_be_the_files(rabbet):
    assert "format is onnx, not executorch" in rabbet.error("compile", models.linear(), "--format=executorch")
    assert "cannot import the blob" in rabbet.error("compile", models.linear(), "--format=openvino-blob")
    assert "there is no format 'pt'" in rabbet.error("compile", models.linear(), "--format=pt", code=USAGE)
