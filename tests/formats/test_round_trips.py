"""Seeded random tensors and signatures, written by NumPy, onnx and the vendors, come back as they were."""

import itertools

import numpy as np
import pytest
from cli import models
from cli.driver import assert_same
from cli.models import write
from onnx import helper, numpy_helper

DTYPES = [np.dtype(code) for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]]
ONNX_DTYPES = [helper.tensor_dtype_to_np_dtype(number) for number in sorted(helper.get_all_tensor_dtypes())]
NARROW_DTYPES = [dtype for dtype in ONNX_DTYPES if dtype.type.__module__ == "ml_dtypes"]


@pytest.fixture
def rng() -> np.random.Generator:
    return np.random.default_rng(0)


def random_array(rng, dtype: np.dtype, least_rank=0) -> np.ndarray:
    shape = rng.choice(5, rng.integers(least_rank, 5), p=[0.04, 0.16, 0.3, 0.3, 0.2])
    if dtype.kind == "b":
        return np.array(rng.random(shape) < 0.5)
    return np.frombuffer(rng.bytes(int(shape.prod()) * dtype.itemsize), dtype).reshape(shape)


def assert_read_as(rabbet, expected: dict[str, np.ndarray]) -> None:
    """Takes the names of files, and gives them all to one model."""
    model = models.copies({file: (array.dtype, array.shape) for file, array in expected.items()})
    outputs = rabbet.outputs(model, *(f"--input={file}" for file in expected))
    for file, array in expected.items():
        assert_same(outputs[f"{file}_out"], array)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_npy_files_in_either_byte_order_and_memory_order(rabbet, rng, version):
    expected = {}
    for i, (dtype, byte_order, memory_order) in enumerate(itertools.product(DTYPES, "<>", "CF")):
        array = expected[f"{i}.npy"] = random_array(rng, dtype, least_rank=2 if memory_order == "F" else 0)
        with open(f"{i}.npy", "wb") as file:
            np.lib.format.write_array(file, array.astype(dtype.newbyteorder(byte_order), memory_order), (version, 0))
    assert_read_as(rabbet, expected)


@pytest.mark.parametrize("raw", [True, False], ids=["raw", "typed"])
def test_onnx_tensors_of_every_type(rabbet, rng, raw):
    expected = {}
    for i, dtype in enumerate(DTYPES * 2 + NARROW_DTYPES):
        narrow = dtype in NARROW_DTYPES
        # No runtime takes all of the narrow types, so the command widens them.
        array = rng.uniform(0.1, 2, (3, 5)).astype(dtype) if narrow else random_array(rng, dtype)
        number = helper.np_dtype_to_tensor_dtype(dtype)
        tensor = numpy_helper.from_array(array) if raw else helper.make_tensor("", number, array.shape, array)
        assert tensor.HasField("raw_data") == raw
        write(f"{i}.pb", tensor.SerializeToString())
        expected[f"{i}.pb"] = numpy_helper.to_array(tensor).astype("f4" if narrow else dtype)
    assert_read_as(rabbet, expected)


def test_text_as_python_and_numpy_write_it(rabbet, rng):
    expected = {}
    for i, dtype in enumerate(DTYPES * 3):
        array = random_array(rng, dtype)
        if array.size:
            write(f"{i}.json", repr(array.tolist()))
            expected[f"{i}.json"] = array
    for i, (delimiter, shape) in enumerate(itertools.product([" ", ",", ", ", "\t"], [(5,), (3, 4)])):
        expected[f"{i}.txt"] = rng.normal(size=shape)
        np.savetxt(f"{i}.txt", expected[f"{i}.txt"], delimiter=delimiter)
    assert_read_as(rabbet, expected)


@pytest.mark.parametrize("model_format", models.FORMATS)
def test_signatures(rabbet, rng, model_format):
    inputs = {}
    for i, dtype in enumerate(DTYPES * 3):
        shape = [int(size) if size else None for size in rng.integers(0, 4, rng.integers(1, 6))]
        inputs["".join(rng.choice(list('ab/:.,<&é"'), 5)) + str(i)] = (dtype, shape)
    report = rabbet.json("inspect", models.convert(models.copies(inputs), model_format))
    for role, suffix in (("inputs", ""), ("outputs", "_out")):
        assert report[role] == [
            {"name": name + suffix, "dtype": dtype.name, "shape": [size or -1 for size in shape]}
            for name, (dtype, shape) in inputs.items()
        ]
