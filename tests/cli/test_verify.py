"""rabbet verify --data."""

import numpy as np
import pytest
from cli import models
from cli.driver import COMMON_KEYS, DISAGREE
from cli.models import X, Y, write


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
    assert "no expected output, such as output_0.pb or a_out.npy" in rabbet.error("verify", model, "--data", "data")
    write("data/a_out.npy", X)
    result = rabbet("verify", model, "--data", "data", "--json")
    assert result.json["unchecked"] == ["b_out"] and "'b_out' is not checked" in result.err
