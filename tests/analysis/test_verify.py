"""rabbet verify: the measures, the tolerances, and what it is compared with."""

import numpy as np
import pytest
from cli import models
from cli.driver import BUILD, COMMON_KEYS, DISAGREE
from cli.models import X, Y, port, save, write
from onnx import helper, numpy_helper


def verify(rabbet, actual, expected, *flags):
    """Verifies a model whose output is `actual`."""
    model = models.copy(actual.dtype, actual.shape)
    write("data/x.npy", actual)
    write("data/y.npy", expected)
    result = rabbet("verify", model, "--data", "data", "--json", *flags, codes=[0, DISAGREE])
    assert result.json["passed"] is result.json["outputs"][0]["passed"] is (result.code == 0)
    return result.json["outputs"][0]


@pytest.mark.parametrize("files", [("input_0.pb", "output_0.pb"), ("x.npy", "y.npy")])
def test_right_outputs_pass_and_wrong_ones_exit_with_3(rabbet, backend, files):
    write(f"data/{files[0]}", X)
    write(f"data/{files[1]}", Y)
    line = ("verify", models.linear(), "--data", "data", "--backend", backend)
    report = rabbet.json(*line)
    assert report.keys() >= COMMON_KEYS and report["passed"] is True and report["outputs"][0]["name"] == "y"
    write(f"data/{files[1]}", Y + np.float32([[0, 0, 1, 0], [0, 2, 0, 0]]))
    assert "DIFFERS in 2 of 8 values, most at index 5" in rabbet(*line, codes=[DISAGREE]).out


def test_the_measures_are_those_that_numpy_finds(rabbet):
    actual, expected = np.random.default_rng(0).normal(size=(2, 50))
    found = verify(rabbet, actual, expected)
    norm = np.linalg.norm
    assert found["max_abs"] == pytest.approx(abs(actual - expected).max())
    assert found["mean_abs"] == pytest.approx(abs(actual - expected).mean())
    assert found["rel_l2"] == pytest.approx(norm(actual - expected) / norm(expected))
    assert found["cosine"] == pytest.approx(actual @ expected / norm(actual) / norm(expected))


@pytest.mark.parametrize(
    ("flags", "passed"),
    [
        ("", False),
        ("--atol 1.1", True),
        ("--atol 0.9 --rtol 0", False),
        ("--rtol 0.1", True),
        ("--atol 2 --min-cosine 0.99", True),
        ("--atol 2 --min-cosine 0.9999", False),
    ],
)
def test_the_tolerances_decide(rabbet, flags, passed):
    assert verify(rabbet, np.float32([10, 10]), np.float32([10, 11]), *flags.split())["passed"] is passed


def test_nan_agrees_only_with_nan(rabbet):
    assert verify(rabbet, np.float32([np.nan, np.inf]), np.float32([np.nan, np.inf]))["passed"]
    found = verify(rabbet, np.float32([np.nan, 1]), np.float32([1, 1]), "--atol", 1e30)
    assert (found["passed"], found["max_abs"]) == (False, None)


def test_integers_must_be_equal(rabbet):
    assert not verify(rabbet, np.array([2**60]), np.array([2**60 + 1]))["passed"]


def test_an_expected_output_may_be_float64_and_lack_its_batch_dimension(rabbet):
    assert verify(rabbet, np.float32([[0.1, 0.2]]), np.float64([0.1, 0.2]))["passed"]


def test_another_shape_disagrees(rabbet):
    assert verify(rabbet, X, X.reshape(3, 2))["verdict"] == "DIFFERS: it is float32 [2, 3], not float32 [3, 2]"


def test_an_output_without_a_file_is_told_of(rabbet):
    model = models.copies({"a": ("f4", [2, 3]), "b": ("f4", [2, 3])})
    for name in ("a", "b"):
        write(f"data/{name}.npy", X)
    assert rabbet.json("verify", model, "--data", "data")["against"]["optimized"] is False
    write("data/a_out.npy", X)
    result = rabbet("verify", model, "--data", "data", "--json")
    assert result.json["unchecked"] == ["b_out"] and "'b_out' is not checked" in result.err


def spoil(values, how):
    spoilt = values.copy()
    if how == "scaled":
        spoilt *= 1.01
    elif how == "zeroed row":
        spoilt[500] = 0
    elif how == "nan":
        spoilt[7, 7] = np.nan
    return spoilt


@pytest.mark.parametrize("size", [1e-6, 1, 1e4])
@pytest.mark.parametrize("how", ["scaled", "zeroed row", "nan"])
def test_the_defaults_fail_the_usual_faults_at_any_magnitude(rabbet, how, size):
    values = (np.random.default_rng(0).normal(size=(1000, 16)) * size).astype("f4")
    assert not verify(rabbet, spoil(values, how), values)["passed"]


def test_the_tolerance_that_would_pass_does(rabbet):
    actual, expected = np.random.default_rng(1).normal(size=(2, 50)).astype("f4")
    found = verify(rabbet, actual, expected)
    assert found["worst_index"] == np.argmax(abs(actual - expected))
    assert verify(rabbet, actual, expected, "--atol", found["passing_atol"])["passed"]
    assert not verify(rabbet, actual, expected, "--atol", found["passing_atol"] * 0.99)["passed"]


def write_samples(**pairs) -> tuple:
    """Each is (actual, expected). Gives the command that verifies them."""
    for name, (actual, expected) in pairs.items():
        write(f"samples/{name}/x.npy", np.float64(actual))
        write(f"samples/{name}/y.npy", np.float64(expected))
    return "verify", models.copy("f8", ["n"]), "--samples", "samples"


def test_each_figure_is_the_worst_of_any_sample(rabbet):
    line = write_samples(
        scaled=([0.03, 0.03], [0.01, 0.01]),
        spike=([1000, 4.8912345612], [1000, 0]),
        turned=([0, 0.01], [0.01, 0]),
        shifted=([103, 103], [100, 100]),
    )
    (found,) = rabbet.json(*line, codes=[DISAGREE])["outputs"]
    assert [found[key] for key in ("max_abs", "mean_abs", "rel_l2", "cosine")] == pytest.approx([4.8912345612, 3, 2, 0])
    assert (found["sample"], found["passing_atol"]) == ("scaled", 4.89123457)
    printed = next(row[5] for row in rabbet(*line, codes=[DISAGREE]).rows if row[:1] == ["y"])
    assert printed == "4.9"
    for atol, passed in (found["passing_atol"], True), (printed, True), (4.89, False):
        assert rabbet.json(*line, "--atol", atol, codes=[0, DISAGREE])["passed"] is passed


@pytest.mark.parametrize("hopeless", [([1, 2], [1, 2, 3]), ([np.nan, 2], [1, 2])])
@pytest.mark.parametrize("name", ["a", "z"])
def test_no_tolerance_is_offered_if_one_sample_cannot_pass(rabbet, hopeless, name):
    line = write_samples(m=([1, 1], [0, 0]), **{name: hopeless})
    (found,) = rabbet.json(*line, codes=[DISAGREE])["outputs"]
    assert (found["passing_atol"], found["max_abs"]) == (None, None)


def test_generated_inputs_do_not_take_placeholders_for_one_size(rabbet):
    """As in Paddle's detectors. It runs only if both inputs have the same batch."""
    nodes = [
        helper.make_node("GlobalAveragePool", ["image"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("Concat", ["flat", "scale", "image_size"], ["y"], axis=1),
    ]
    inputs = [port("image", "f4", ["?", 3, "?", "?"]), port("scale", "f4", ["?", 2]), port("image_size", "f4", [1, 2])]
    model = save(nodes, inputs, [port("y", "f4", ["?", 7])])
    write("image.npy", np.ones((1, 3, 8, 8), "f4"))
    assert rabbet.json("verify", model, "--input", "image.npy", "--random")["passed"]


def test_a_sample_may_hold_a_scalar_as_onnx_runtime_takes_and_gives_it(rabbet, backend):
    write("data/x.npy", np.float32([2]))
    line = ("verify", models.copy("f4", []), "--data", "data", "--backend", backend)
    for expected, passed in ([2], True), ([3], False), ([2, 2], False):
        write("data/y.npy", np.float32(expected))
        assert rabbet.json(*line, codes=[0, DISAGREE])["passed"] is passed


def test_bytes_are_exact_unless_steps_are_given(rabbet):
    actual, expected = np.uint8([0, 255, 9]), np.uint8([2, 254, 9])
    assert [verify(rabbet, actual, expected, *flags)["passed"] for flags in ([], ["--steps=1"], ["--steps=2"])] == [
        False,
        False,
        True,
    ]


def test_the_verdict_is_agreement_and_tells_when_it_is_with_itself(rabbet):
    line = ("verify", models.linear(), *models.X_INPUT)
    assert rabbet.json(*line, "--against", "openvino")["summary"] == "it agrees with openvino, on 1 sample"
    assert "only itself" in rabbet(*line, "--no-optimize").out and "correct" not in rabbet(*line).out


def verify_with_fault_in_loading(fault):
    double = ("--backend-library", BUILD / "tests/libbackend_double.so", "--backend", "double")
    return ("verify", models.copy("f4", [2]), *double, "--option", "stage=load", "--option", f"fault={fault}")


@pytest.mark.parametrize(("fault", "words"), [("crash", "crashed while opening"), ("hang", "stopped while opening")])
def test_a_crash_or_a_hang_in_loading_is_a_finding(rabbet, fault, words):
    limits = ("--compile-timeout", 0.5, "--run-timeout", 0.1) if fault == "hang" else ()
    report = rabbet.json(*verify_with_fault_in_loading(fault), *limits, codes=[DISAGREE])
    assert not report["passed"] and (words in report["failure"] or "time limit" in report["failure"])


def test_a_trial_that_is_killed_from_outside_is_an_error_and_no_finding(rabbet):
    assert "killed from outside while opening (signal 9" in rabbet.error(*verify_with_fault_in_loading("killed"))


def test_a_crash_quotes_what_the_trial_printed_in_several_pieces(rabbet):
    report = rabbet.json(*verify_with_fault_in_loading("crash_slowly"), codes=[DISAGREE])
    assert "first words, last words" in report["failure"]


def test_a_run_that_hangs_is_a_finding(rabbet):
    ports = (
        [port("i", "i8", []), port("go", "?", []), port("a", "f4", [1])],
        [port("on", "?", []), port("b", "f4", [1])],
    )
    body = helper.make_graph(
        [helper.make_node("Identity", ["go"], ["on"]), helper.make_node("Neg", ["a"], ["b"])], "body", *ports
    )
    save(
        [helper.make_node("Loop", ["n", "", "x"], ["y"], body=body)],
        [port("n", "i8", []), port("x", "f4", [1])],
        [port("y", "f4", [1])],
    )
    for name, value in {"n": np.array(2**60), "x": np.float32([1]), "y": np.float32([1])}.items():
        write(f"data/{name}.npy", value)
    report = rabbet.json("verify", "model.onnx", "--data", "data", "--run-timeout", 0.2, codes=[DISAGREE])
    assert report["failure"] == "the trial was stopped while running at its time limit of 0.2 s"


def test_generated_indices_stay_in_range(rabbet):
    table = numpy_helper.from_array(np.arange(10, dtype="f4").reshape(5, 2), "table")
    save(
        [helper.make_node("Gather", ["table", "ids"], ["y"])],
        [port("ids", "i8", ["batch", "n"])],
        [port("y", "f4", ["batch", "n", 2])],
        [table],
    )
    report = rabbet.json("verify", "model.onnx")
    assert (report["passed"], report["generated"], report["samples"]) == (True, True, 4)


def test_a_random_model_cannot_be_checked_and_its_nodes_are_named(rabbet):
    nodes = [
        helper.make_node("RandomNormalLike", ["x"], ["noise"], "dice"),
        helper.make_node("Add", ["x", "noise"], ["y"]),
    ]
    save(nodes, [port("x", "f4", [64])], [port("y", "f4", [64])])
    report = rabbet.json("verify", "model.onnx", codes=[DISAGREE])
    assert report["random_nodes"] == [{"node": "dice", "op": "RandomNormalLike"}] and "random" in report["summary"]
    report = rabbet.json("tune", "model.onnx", "--store", "--budget", 0.2, codes=[DISAGREE])
    assert (report["stored"], report["chosen"]) == (False, None)


def test_a_difference_within_the_models_own_rounding_is_told_apart(rabbet):
    """The sine of a large number amplifies rounding, but not in the output that is only scaled."""
    nodes = [helper.make_node("Mul", ["x", "k"], ["large"]), helper.make_node("Sin", ["large"], ["y"])]
    save(
        nodes,
        [port("x", "f4", [256])],
        [port(name, "f4", [256]) for name in ("y", "large")],
        [numpy_helper.from_array(np.float32(1e5), "k")],
    )
    x = np.random.default_rng(0).uniform(1, 2, 256).astype("f4")
    for name, value in {"x": x, "y": np.sin(x.astype("f8") * 1e5), "large": x * np.float32(1.01e5)}.items():
        write(f"data/{name}.npy", value)
    line = ("verify", "model.onnx", "--data", "data")
    sine, scaled = rabbet.json(*line, codes=[DISAGREE])["outputs"]
    assert sine["passed"] and "own rounding noise" in sine["verdict"] and not scaled["passed"]
    assert not rabbet.json(*line, "--atol", 1e-4, codes=[DISAGREE])["outputs"][0]["passed"]
    write("data/y.npy", np.random.default_rng(1).uniform(-1, 1, 256).astype("f4"))
    assert not rabbet.json(*line, codes=[DISAGREE])["outputs"][0]["passed"]


def test_agreement_on_nothing_is_told_of(rabbet):
    save([helper.make_node("NonZero", ["x"], ["y"])], [port("x", "f4", [2])], [port("y", "i8", [1, "n"])])
    assert "'y' is hardly checked" in rabbet("verify", "model.onnx", "--input", "x=[0,0]").err
