"""Tensors as people save and type them, seen through a model that copies its input."""

import io

import numpy as np
import pytest
from cli import models
from cli.driver import assert_same
from cli.models import X, write
from onnx import TensorProto, helper


def read(rabbet, value, dtype="f4", shape=None, *flags) -> np.ndarray:
    return rabbet.outputs(models.copy(dtype, shape), "--input", f"x={value}", *flags)["y"]


def refusal(rabbet, value, dtype="f4", shape=None) -> str:
    return rabbet.error("run", models.copy(dtype, shape), "--input", f"x={value}")


def npy_bytes(array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("saved", "dtype"),
    [(np.array([0.1, 1e-60, np.nan, -np.inf]), "f4"), (np.int32([-(2**31), 7]), "i8"), (np.array([1.0, 0.0]), "?")],
)
def test_values_are_converted_to_the_models_type(rabbet, backend, saved, dtype):
    assert_same(read(rabbet, write("x.npy", saved), dtype, saved.shape, "--backend", backend), saved.astype(dtype))


@pytest.mark.parametrize(
    ("value", "dtype", "shown"),
    [
        (1e39, "f4", "1e+39"),
        (70000.0, "f2", "70000"),
        (2**31, "i4", "2147483648"),
        (2**24 + 1, "f4", "16777217"),
        (-1, "u1", "-1"),
        (1.5, "i8", "1.5"),
        (np.nan, "i8", "nan"),
        (2, "?", "2"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(rabbet, value, dtype, shown):
    message = refusal(rabbet, write("x.npy", np.array([0, value])), dtype)
    assert f"input 'x': element 1 is {shown}, which does not fit {np.dtype(dtype).name}" in message


def test_a_header_from_python_2_is_read(rabbet):
    assert_same(read(rabbet, write("x.npy", npy_bytes(X).replace(b"(2, 3), }  ", b"(2L, 3L), }"))), X)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy_bytes(np.array(["text"])), "holds strings"),
        (npy_bytes(np.array([{}])), "holds Python objects"),
        (npy_bytes(np.zeros(1, "i4,f4")), "holds records"),
        (npy_bytes(np.zeros(1, "c8")), "complex64 cannot be converted to float32"),
        (npy_bytes(X) * 2, "more than one array"),
        (npy_bytes(X)[:-1], "cut short: float32 [2, 3] needs 24 bytes, and it has 23"),
        (npy_bytes(X).replace(b"NUMPY\x01", b"NUMPY\x04"), "version 4"),
        (npy_bytes(X).replace(b"(2, 3)", b"(-2,3)"), "shape in the .npy header is not valid"),
        (X.tobytes(), "does not start as a .npy file does"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_npy_file_that_cannot_be_used_is_explained(rabbet, content, message):
    assert message in refusal(rabbet, write("x.npy", content))


def test_npy_files_and_onnx_tensors_are_recognised_by_content(rabbet):
    for name in ("x.npy", "x.pb"):
        assert_same(read(rabbet, write(name, X).rename("x.bin")), X)


def test_an_onnx_file_that_is_no_tensor_of_numbers_is_explained(rabbet):
    strings = helper.make_tensor("x", TensorProto.STRING, [1], [b"text"]).SerializeToString()
    assert "neither a number nor bool" in refusal(rabbet, write("x.pb", strings))
    assert "not an ONNX tensor" in refusal(rabbet, models.linear().rename("x.pb"))


@pytest.mark.parametrize("shape", [[2, 3], ["n", 3], [2, None]])
def test_raw_bytes_take_the_models_type_and_settle_one_dynamic_dimension(rabbet, shape):
    assert_same(read(rabbet, write("x.bin", X.tobytes()), "f4", shape), X)


def test_raw_bytes_need_a_shape_for_two_dynamic_dimensions(rabbet):
    file = write("x.bin", X.tobytes())
    assert "give --shape" in refusal(rabbet, file, "f4", ["n", "m"])
    assert_same(read(rabbet, file, "f4", ["n", "m"], "--shape", "x=2x3"), X)


def test_raw_bytes_of_the_wrong_size_get_the_size_that_is_needed(rabbet):
    file = write("x.bin", X.tobytes()[:-4])
    assert "need 24 bytes, and it has 20" in refusal(rabbet, file, "f4", [2, 3])
    assert "a multiple of 12 bytes" in refusal(rabbet, file, "f4", ["n", 3])


def test_text_is_taken_for_raw_bytes_only_when_its_name_says_so(rabbet):
    assert_same(read(rabbet, write("ids", "[1, 23]\n"), "i8", ["n"]), np.array([1, 23]))
    assert "expected a number" in refusal(rabbet, write("words", "the cat\n"), "i8", ["n"])
    assert_same(read(rabbet, write("x.raw", "12"), "u1", ["n"]), np.uint8([49, 50]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[101,7592,102]]", np.array([[101, 7592, 102]])),
        ("101,7592,102", np.array([101, 7592, 102])),
        (" [ +1, 2.0, 3e2, ] ", np.array([1, 2, 300])),
        ("[9007199254740993]", np.array([2**53 + 1])),
        ("[18446744073709551615]", np.uint64([2**64 - 1])),
        ("[True, false, 1]", np.array([True, False, True])),
        ("[NaN, -Infinity, 100000001]", np.float32([np.nan, -np.inf, 1e8])),
        ("-0.5", np.float32(-0.5)),
        ("[[], []]", np.zeros((2, 0), "f4")),
        (str(X), X),
    ],
)
def test_a_literal_is_read_as_json_python_and_numpy_print_it(rabbet, text, expected):
    assert_same(read(rabbet, text, expected.dtype), expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"\ufeff{X.tolist()}\r\n", X),
        ("\ufeff1,-2,3\r\n0.5,0,4\r\n\r\n", X),
        ("1\t-2\t3\n0.5\t0\t4", X),
        ("1.0e+00\n-2.0e+00\n3.0e+00\n", X[0]),
    ],
)
def test_a_text_file_holds_a_literal_or_rows(rabbet, text, expected):
    assert_same(read(rabbet, write("x.csv", text)), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[1, 2], [3]]", "line 1, character 12, at ']]': rows differ in length"),
        ("1 2\n3\n", "line 2, character 2: rows differ in length"),
        ("[1, [2]]", "lists and values are mixed"),
        ("[1, 2", "a ']' is missing"),
        ("[1] [2]", "unexpected text"),
        ("[1,, 2]", "expected a number"),
        ("[1 2 ... 9]", "at '... 9]': expected a number"),
        ("a,b\n1,2\n", "line 1, character 1, at 'a,b': expected a number"),
        ("1:2\n", "with a comma or a space after it"),
        ("[1,5 2,5]", "a point for decimals"),
        ("1,5\t2,5\n", "a point for decimals"),
        ("[1,000, 2,000]", "a comma cannot be part of a number"),
        ("[1.5]", "1.5 does not fit int32"),
        ("[2147483648]", "2147483648 does not fit int32"),
        ("[" * 100, "rank is over the limit"),
        ("[1]".encode("utf-16"), "may be UTF-16"),
    ],
)
def test_text_that_is_wrong_or_ambiguous_is_refused_with_the_place(rabbet, text, message):
    assert message in refusal(rabbet, write("x.txt", text), "i4")


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("[9223372036854788153, 5]", "u8", [2**63 + 12345, 5]),
        ("[9007199254740993.0, -9.007199254740993e15, 0x20000000000001]", "i8", [2**53 + 1, -(2**53) - 1, 2**53 + 1]),
        ("1.8446744073709551615e+19 1e19 1200e-2 .5E1 7. -0.0 0e999", "u8", [2**64 - 1, 10**19, 12, 5, 7, 0, 0]),
    ],
)
def test_text_gives_integers_exactly_however_they_are_written(rabbet, text, dtype, expected):
    for value in text, write("x.txt", text):
        assert_same(read(rabbet, value, dtype), np.array(expected, dtype))


@pytest.mark.parametrize(
    "text", ["9007199254740992.5", "1.00000000000000000001", "1e-400", "-9223372036854775809.0", "1e20", "inf"]
)
def test_text_that_only_rounds_to_an_integer_is_refused(rabbet, text):
    assert f"{text} does not fit int64" in refusal(rabbet, text, "i8")
