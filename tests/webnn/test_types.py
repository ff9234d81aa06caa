"""Each operator in each integer type, on values that no float holds; and what the suite leaves out of floats."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from cases import Case, described, run_cases
from cli.driver import UNDER_ASAN

pytestmark = pytest.mark.usefixtures("rabbet")
INTEGERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]
STYLES = ["inside"] if UNDER_ASAN else ["inputs", "inside", "weights", "constants"]
SHAPE = (4, 19)


class Values:
    def __init__(self, dtype: str) -> None:
        self.dtype, self.random, self.range = dtype, np.random.default_rng(0), np.iinfo(dtype)

    def __call__(self, root=1, share=1, shape=SHAPE) -> np.ndarray:
        """Small enough that `share` of them can be added, or `root` multiplied."""
        most = (self.range.max if root == 1 else int(self.range.max ** (1 / root) * 0.999)) // share
        return self.random.integers(-most if self.range.min else 0, most, shape, self.dtype, endpoint=True)


def truncated(a, b):
    pairs = zip(a.ravel().tolist(), b.ravel().tolist(), strict=True)
    return np.array([abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1) for x, y in pairs], a.dtype).reshape(a.shape)


def arithmetic(some: Values):
    a, b, x, y = some(share=2), some(share=2), some(root=2), some(root=2)
    yield a + b, "add", a, b
    yield a, "sub", a + b, b
    yield x * y, "mul", x, y
    for divisor in a | 1, x | 1, x % 7 + 1:
        whole = some()
        whole[0] = truncated(whole, divisor)[0] * divisor[0]
        whole[1, 0] = some.range.min
        yield truncated(whole, divisor), "div", whole, divisor
    base, exponent = some(root=5), (x % 6).astype(some.dtype)
    yield base**exponent, "pow", base, exponent
    if some.range.min:
        yield np.array([0, 1, -1, -1], some.dtype), "pow", *np.array([[2, 1, -1, -1], [-1, -5, -3, 101]], some.dtype)
        for name, function in {
            "abs": np.abs,
            "neg": np.negative,
            "sign": np.sign,
            "relu": lambda v: v * (v > 0),
        }.items():
            yield function(a), name, a
        yield np.where(x[0] < 0, x[0] * y, x[0]), "prelu", x[0], y


def comparisons(a, b):
    tests = {"equal": a == b, "notEqual": a != b, "greater": a > b, "greaterOrEqual": a >= b}
    for name, truth in (tests | {"lesser": a < b, "lesserOrEqual": a <= b}).items():
        yield truth.astype("uint8"), name, a, b


def ordering(some: Values):
    a, b = some(), some()
    b[0], b[1] = a[0], a[1] ^ 1
    yield np.maximum(a, b), "max", a, b
    yield np.minimum(a, b), "min", a, b
    yield from comparisons(a, b)
    low, high = np.sort(a.ravel())[[20, 60]]
    yield a.clip(low, high), "clamp", a, {"minValue": str(low), "maxValue": str(high)}
    yield a, "clamp", a, {"minValue": -1e30, "maxValue": "Infinity"}
    close = np.stack([a[0], a[0] ^ 1, a[2]])
    yield close.argmax(0).astype("int32"), "argMax", close, 0
    yield close.argmin(0), "argMin", close, 0, {"outputDataType": "int64"}
    yield a.max(1), "reduceMax", a, {"axes": [1]}
    yield a.min(), "reduceMin", a
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, 1, constant_values=some.range.min), (3, 3))
    options = {"windowDimensions": [3, 3], "strides": [1, 2], "padding": [1, 1, 1, 1]}
    yield windows.max((2, 3))[None, None, :, ::2], "maxPool2d", a[None, None], options


def sums(some: Values):
    if some.range.bits == 8:
        return
    a, roots, thirds = some(share=76), some(root=2, share=5), some(root=3, shape=(3, 5))
    yield a.sum(dtype=a.dtype), "reduceSum", a
    yield abs(a).sum(1, a.dtype, keepdims=True), "reduceL1", a, {"axes": [1], "keepDimensions": True}
    yield (roots * roots).sum(1, a.dtype), "reduceSumSquare", roots, {"axes": [1]}
    yield roots * roots, "reduceSumSquare", roots, {"axes": []}
    yield thirds.prod(0, a.dtype), "reduceProduct", thirds, {"axes": [0]}
    yield a.cumsum(1, a.dtype), "cumulativeSum", a, 1
    yield a[::-1].cumsum(0, a.dtype)[::-1] - a, "cumulativeSum", a, 0, {"exclusive": True, "reversed": True}


def movement(some: Values):
    a, b = some(), some()
    mask = some.random.integers(0, 3, SHAPE, "uint8") * np.uint8(127)
    yield np.where(mask, a, b), "where", mask, a, b
    yield np.pad(a, [(1, 0), (2, 3)], constant_values=b.max()), "pad", a, [1, 2], [0, 3], {"value": str(b.max())}
    yield np.pad(a, 2, "edge"), "pad", a, [2, 2], [2, 2], {"mode": "edge"}
    yield np.pad(a, 3, "reflect"), "pad", a, [3, 3], [3, 3], {"mode": "reflection"}
    yield np.tril(a, 1), "triangular", a, {"upper": False, "diagonal": 1}
    yield np.tile(a, (2, 1)), "tile", a, [2, 1]
    yield np.stack([a, a]), "expand", a, [2, *SHAPE]
    yield np.hstack([a, b]), "concat", [a, b], 1
    yield [a[:1], a[1:]], "split", a, [1, 3]
    yield a[1:3, 2:9:3], "slice", a, [1, 2], [2, 7], {"strides": [1, 3]}
    yield a.T, "transpose", a
    for index_type, given, rows in ("int32", [9, -9], [3, 0]), ("uint32", [1, 9], [1, 3]), ("int64", [-1, 1], [3, 1]):
        indices = np.array(given, index_type)
        spread, scattered = np.tile(indices[:, None], (1, SHAPE[1])), a.copy()
        scattered[rows] = b[:2]
        yield a[rows], "gather", a, indices
        yield a[rows], "gatherElements", a, spread
        yield a[rows], "gatherND", a, indices[:, None]
        yield scattered, "scatterElements", a, spread, b[:2]
        yield scattered, "scatterND", a, indices[:, None], b[:2]


def casts(some: Values):
    a = some()
    for target in [*INTEGERS, "float32", "float16"]:
        with np.errstate(over="ignore"):
            yield a.astype(target), "cast", a, target
    floats = (some(share=2) * 1.9).astype("float32")
    yield floats.astype(some.dtype), "cast", floats, some.dtype
    if some.range.bits <= 32:
        scale, zero = np.float32([[0.5], [2], [4], [0.25]]), some(share=2, shape=(4, 1))
        floats = np.append(floats[:, 2:], np.tile(np.float32([np.inf, -1e30]), (4, 1)), 1)
        steps = np.clip(np.rint(floats / scale).astype("float64") + zero, some.range.min, some.range.max)
        yield steps.astype(some.dtype), "quantizeLinear", floats, scale, zero
        yield (a.astype("float32") - zero.astype("float32")) * scale, "dequantizeLinear", a, scale, zero


def openvino_lacks(style, expected, operator, *arguments) -> bool:
    """Whether it may refuse, as docs/graphs.md lists."""
    data = arguments[operator == "where"]
    data, result = ((values[0] if isinstance(values, list) else values).dtype for values in (data, expected))
    has_long_indices = operator.startswith(("gather", "scatter")) and arguments[1].dtype == "int64"
    return (
        data.itemsize == 8
        or (operator == "cast" and result.itemsize == 8)
        or (result == "uint32" and (operator == "div" or style == "constants"))
        or (operator == "quantizeLinear" and result.itemsize == 4)
        or (has_long_indices and style == "inside")
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_exact_or_refused(backend, dtype):
    sure, doubtful = [], []
    for style in STYLES:
        for family in arithmetic, ordering, sums, movement, casts:
            case = Case(f"{family.__name__}, {style}", style=style)
            for use in family(Values(dtype)):
                if backend == "openvino" and openvino_lacks(style, *use):
                    doubtful.append(Case(f"{use[1]}, {style}", style=style))
                    doubtful[-1].expect(*use)
                else:
                    case.expect(*use)
            sure += [case] if case.graph["operators"] else []
    if sure:
        assert run_cases([case.json for case in sure], "--backend", backend, "--save", "saved") == []
    for file in Path("saved").glob("*.onnx"):
        onnx.checker.check_model(file, full_check=True)
    lines = run_cases([case.json for case in doubtful], "--backend", backend) if doubtful else []
    assert [
        line for line in lines if not (line.startswith("refused") and ("exactly" in line or "32 bits" in line))
    ] == []


def special_floats(case: Case, dtype: str):
    x = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 0.5, 1.5, 2.5, -0.5, -2.5, 2.6, 1023.5, np.finfo(dtype).max], dtype)
    one = np.ones_like(x)
    yield np.isnan(x).astype("uint8"), "isNaN", x
    yield np.isinf(x).astype("uint8"), "isInfinite", x
    yield np.where(np.isnan(x), 1, x), "where", case.apply("isNaN", shared := case.argument(x)), one, shared
    yield np.where(np.isinf(x), 1, x), "where", case.apply("isInfinite", shared), one, shared
    yield np.rint(x), "roundEven", x
    yield x, "clamp", x
    yield x, "clamp", x, {"minValue": "NaN", "maxValue": "NaN"}
    yield x.clip(0, None), "clamp", x, {"minValue": 0}
    yield np.maximum(x, one), "max", x, one
    yield np.minimum(one, x), "min", one, x
    yield np.exp(x[:5]), "exp", x[:5]
    yield (x[:5] + 0.25).clip(0, 1), "hardSigmoid", x[:5], {"alpha": 1, "beta": 0.25}
    ends = np.array([[np.inf, np.inf], [-np.inf, -np.inf], [np.inf, x[-1]], [-np.inf, -x[-1]]], dtype)
    yield ends.max(1), "reduceMax", ends, {"axes": [1]}
    yield ends.min(1, keepdims=True), "reduceMin", ends, {"axes": [1], "keepDimensions": True}
    yield from comparisons(np.repeat(x, len(x)), np.tile(x, len(x)))
    yield np.pad(x, 1, constant_values=-np.inf), "pad", x, [1], [1], {"value": -1e300}
    yield np.triu(np.tile(x[:3], (3, 1))), "triangular", np.tile(x[:3], (3, 1))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_special_floats(backend, dtype):
    cases = [Case(style, style=style) for style in STYLES]
    for case in cases:
        for use in special_floats(case, dtype):
            case.expect(*use)
    assert run_cases([case.json for case in cases], "--backend", backend) == []


def test_a_cast_to_float16_and_back_rounds(backend):
    random = np.random.default_rng(0)
    edges = np.outer(2.0 ** np.arange(-26, 18), [1, 1 - 2**-24, 1 + 2**-11, 1 + 3 * 2**-11, 2 - 2**-11, -1.3]).ravel()
    x = np.concatenate([edges, random.normal(size=200), [np.nan, np.inf, -np.inf, 0]]).astype("float32")
    case = Case("round trip", style="inside")
    with np.errstate(over="ignore"):
        rounded = x.astype("float16").astype("float32")
    case.expect(rounded, "cast", case.apply("cast", x, "float16"), "float32")
    case.expect(rounded[None], "cast", case.apply("reshape", case.apply("cast", x, "float16"), [1, x.size]), "float32")
    assert run_cases([case.json], "--backend", backend) == []


def test_quantizing_rounds_the_true_quotient_near_a_tie(backend):
    scales = np.float32([41, 0.1, 1 / 255, 7e-20, 3e30, *np.random.default_rng(0).uniform(0, 9, 11)])[:, None]
    ties = np.arange(-2.5, 258, dtype="float32") * scales
    x = np.hstack([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), scales * np.inf])
    cases = [Case(style, style=style) for style in STYLES]
    for case in cases:
        for rows in slice(None), slice(1):
            steps = np.rint(x[rows] / scales[rows]).clip(0, 255).astype("uint8")
            case.expect(steps, "quantizeLinear", x[rows], scales[rows], np.zeros_like(scales[rows], "uint8"))
    assert run_cases([case.json for case in cases], "--backend", backend) == []


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_integer_chains_are_not_fused_as_floats_are(backend, dtype):
    x = np.array([-9, -1, 1, 2, 5], dtype)
    case = Case("chains")
    case.expect(x.clip(0, 3), "clamp", case.apply("relu", x), {"minValue": -2, "maxValue": 3})
    case.graph["inputs"]["one"] = described(np.ones(1, dtype), constant=True)
    case.expect(x * x * (abs(x) == 1) * 7, "mul", case.apply("div", "one", x), x * 7)
    assert run_cases([case.json], "--backend", backend) == []
