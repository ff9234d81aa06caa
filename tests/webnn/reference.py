"""Random uses of each operator whose shape takes working out, with NumPy's answer by the specification's formulas."""

import itertools
import math

import numpy as np

ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0), "sigmoid": lambda x: 1 / (1 + np.exp(-x)), "tanh": np.tanh}


class Dice:
    def __init__(self, seed: int, dtype: str) -> None:
        self.random, self.dtype = np.random.default_rng(seed), dtype

    def size(self, least=1, most=4) -> int:
        return int(self.random.integers(least, most + 1))

    def sizes(self, count: int, least=1, most=4) -> list[int]:
        return [self.size(least, most) for _ in range(count)]

    def shape(self, least_rank=0) -> list[int]:
        rank = self.size(least_rank, self.pick(4, 4, 8))
        return self.sizes(rank, most=4 if rank < 5 else 2)

    def pick(self, *choices):
        return choices[self.size(0, len(choices) - 1)]

    def axes(self, rank: int) -> list[int]:
        return self.random.permutation(rank)[: self.size(0, rank)].tolist()

    def values(self, *shape: int) -> np.ndarray:
        return np.array(self.random.uniform(-1, 1, shape), self.dtype)

    def stretched(self, shape: list[int]) -> list[int]:
        """A shape that broadcasts to this one."""
        return [self.pick(1, size) for size in shape[self.size(0, len(shape)) :]]

    def some(self, **operands: np.ndarray) -> dict[str, np.ndarray]:
        return {name: values for name, values in operands.items() if self.pick(True, False)}


def wide(values) -> np.ndarray:
    return np.asarray(values, "float64")


def laid_out(values: np.ndarray, source: str, target: str) -> np.ndarray:
    return np.einsum(f"{source}->{target}", values)


def broadcasting(dice: Dice):
    shape = dice.shape()
    a, b = dice.values(*dice.stretched(shape)), dice.values(*dice.stretched(shape))
    mask = np.array(dice.values(*dice.stretched(shape)) > 0, "uint8")
    yield wide(a) - b, "sub", a, b
    yield np.where(a < 0, wide(a) * b, a), "prelu", a, b
    yield np.where(mask, a, b), "where", mask, a, b
    yield np.broadcast_to(a, shape), "expand", a, shape
    yield ACTIVATIONS["sigmoid"](wide(a)), "sigmoid", a
    yield wide(a) * (1 + np.vectorize(math.erf)(wide(a) / 2**0.5)) / 2, "gelu", a


def matrices(dice: Dice):
    rows, inner, columns = dice.sizes(3)
    batch = dice.shape()[:6]
    a, b = dice.values(*dice.stretched(batch), rows, inner), dice.values(*dice.stretched(batch), inner, columns)
    yield wide(a) @ b, "matmul", a, b
    a, b, extra = (
        dice.values(rows, inner),
        dice.values(inner, columns),
        dice.some(c=dice.values(*dice.stretched([rows, columns]))),
    )
    options = {"aTranspose": dice.pick(True, False), "bTranspose": dice.pick(True, False), "alpha": 0.5, "beta": -2}
    result = 0.5 * wide(a) @ b - 2 * wide(extra.get("c", 0))
    yield result, "gemm", a.T if options["aTranspose"] else a, b.T if options["bTranspose"] else b, options | extra


def window_options(dice: Dice) -> dict:
    return {
        "padding": dice.sizes(4, 0, dice.pick(0, 1, 4)),
        "strides": dice.sizes(2, most=3),
        "dilations": dice.sizes(2, most=dice.pick(1, 2)),
    }


def taps(options: dict, places, window):
    """Each place of the window with each of its taps, and the pixel under that tap."""
    for place, tap in itertools.product(np.ndindex(*places), np.ndindex(*window)):
        pixel = [
            place[i] * options["strides"][i] + tap[i] * options["dilations"][i] - options["padding"][2 * i]
            for i in (0, 1)
        ]
        yield place, tap, pixel


def travel(options: dict, image, window) -> list[float]:
    padded = [image[i] + sum(options["padding"][2 * i : 2 * i + 2]) for i in (0, 1)]
    return [(padded[i] - (window[i] - 1) * options["dilations"][i] - 1) / options["strides"][i] + 1 for i in (0, 1)]


def is_inside(pixel, image) -> bool:
    return all(0 <= pixel[i] < image[i] for i in (0, 1))


def convolutions(dice: Dice):
    options, layout = window_options(dice), dice.pick("nchw", "nhwc")
    batch, groups, inputs, outputs = dice.sizes(4, most=3)
    image, window = dice.sizes(2, 5, 8), dice.sizes(2, most=3)
    places = [math.floor(size) for size in travel(options, image, window)]
    x, y = dice.values(batch, groups, inputs, *image), dice.values(batch, groups, outputs, *places)
    weights = dice.values(groups, outputs, inputs, *window) / 4
    forward, back = np.zeros(y.shape), np.zeros(x.shape)
    for place, tap, pixel in taps(options, places, window):
        if is_inside(pixel, image):
            tapped = wide(weights[..., tap[0], tap[1]])
            forward[..., place[0], place[1]] += np.einsum("ngi,goi->ngo", x[..., pixel[0], pixel[1]], tapped)
            back[..., pixel[0], pixel[1]] += np.einsum("ngo,goi->ngi", y[..., place[0], place[1]], tapped)
    weights = weights.reshape(-1, inputs, *window)
    options |= {"groups": groups, "inputLayout": layout}
    for name, source, result, own, layouts, more in (
        ("conv2d", x, forward, "oihw", ("oihw", "hwio", "ohwi", "ihwo"), {}),
        ("convTranspose2d", y, back, "iohw", ("iohw", "hwoi", "ohwi"), {"outputSizes": image}),
    ):
        source, result = (values.reshape(batch, -1, *values.shape[3:]) for values in (source, result))
        extra = dice.some(bias=dice.values(result.shape[1])) | more | {"filterLayout": dice.pick(*layouts)}
        result = result + np.reshape(extra.get("bias", 0), (-1, 1, 1))
        arguments = laid_out(source, "nchw", layout), laid_out(weights, own, extra["filterLayout"]), options | extra
        yield laid_out(result, "nchw", layout), name, *arguments


def poolings(dice: Dice):
    options, layout, rounding = window_options(dice), dice.pick("nchw", "nhwc"), dice.pick("floor", "ceil")
    image, window = dice.sizes(2, 5, 8), dice.sizes(2, most=3)
    places = [getattr(math, rounding)(size) for size in travel(options, image, window)]
    x = dice.values(*dice.sizes(2), *image)
    held = {place: [] for place in np.ndindex(*places)}
    for place, _, pixel in taps(options, places, window):
        held[place] += [wide(x[..., pixel[0], pixel[1]])] if is_inside(pixel, image) else []
    options |= {"windowDimensions": window, "layout": layout}
    options |= dice.pick({"outputSizes": places}, {"outputShapeRounding": rounding})
    for name, function in {"averagePool2d": np.mean, "maxPool2d": np.max, "l2Pool2d": np.linalg.norm}.items():
        result = np.zeros((*x.shape[:2], *places))
        for place, pixels in held.items():
            result[..., place[0], place[1]] = function(pixels, axis=0) if pixels else 0
        yield laid_out(result, "nchw", layout), name, laid_out(x, "nchw", layout), options


def reductions(dice: Dice):
    x = dice.values(*dice.shape())
    axes, keep = dice.axes(x.ndim), dice.pick(True, False)
    for name, values, before, after in (
        ("reduceL2", x, np.square, np.sqrt),
        ("reduceLogSumExp", x, np.exp, np.log),
        ("reduceLogSum", np.array(abs(x) + 1), np.positive, np.log),
    ):
        result = after(np.sum(before(wide(values)), tuple(axes), keepdims=keep))
        yield result, name, values, {"axes": axes, "keepDimensions": keep}
    yield np.mean(wide(x), tuple(axes), keepdims=keep), "reduceMean", x, {"axes": axes, "keepDimensions": keep}
    if axes:
        yield np.exp(wide(x)) / np.exp(wide(x)).sum(axes[0], keepdims=True), "softmax", x, axes[0]
        yield x.argmax(axes[0], keepdims=keep).astype("int32"), "argMax", x, axes[0], {"keepDimensions": keep}


def normalized(x, mean, variance, axes: list[int], affine: dict) -> np.ndarray:
    def placed(values):
        return np.moveaxis(np.reshape(values, values.shape + (1,) * (x.ndim - len(axes))), range(len(axes)), axes)

    y = (wide(x) - mean) / np.sqrt(variance + 0.25)
    return y * (placed(affine["scale"]) if "scale" in affine else 1) + (
        placed(affine["bias"]) if "bias" in affine else 0
    )


def normalizations(dice: Dice):
    def affine(x, axes):
        sizes = [x.shape[axis] for axis in axes]
        return dice.some(scale=dice.values(*sizes), bias=dice.values(*sizes)) | {"epsilon": 0.25}

    def moments(x, axes):
        return wide(x).mean(tuple(axes), keepdims=True), wide(x).var(tuple(axes), keepdims=True)

    x = dice.values(*dice.shape())
    axes = dice.axes(x.ndim)
    options = affine(x, axes)
    yield normalized(x, *moments(x, axes), axes, options), "layerNormalization", x, options | {"axes": axes}
    x, layout = dice.values(*dice.sizes(4)), dice.pick("nchw", "nhwc")
    axis, space = layout.index("c"), [layout.index("h"), layout.index("w")]
    options = affine(x, [axis])
    yield normalized(x, *moments(x, space), [axis], options), "instanceNormalization", x, options | {"layout": layout}
    mean, variance = dice.values(x.shape[axis]), abs(dice.values(x.shape[axis]))
    result = normalized(x, *(np.expand_dims(wide(v), [0, *space]) for v in (mean, variance)), [axis], options)
    yield result, "batchNormalization", x, mean, variance, options | {"axis": axis}


def resampling(dice: Dice):
    x = dice.values(*dice.sizes(4, most=6))
    axes, mode = dice.pick([2, 3], dice.random.permutation(4)[:2].tolist()), dice.pick("nearest-neighbor", "linear")
    scales = [dice.pick(1, 1.5, 2, 3) for _ in axes]
    options = dice.pick({"scales": scales}, {"sizes": dice.sizes(2, most=9)})
    result = wide(x)
    for i, axis in enumerate(axes):
        size = options["sizes"][i] if "sizes" in options else int(x.shape[axis] * scales[i])
        places = ((2 * np.arange(size) + 1) * x.shape[axis] / (2 * size) - 0.5).clip(0, x.shape[axis] - 1)
        places = places if mode == "linear" else np.ceil(places - 0.5)
        result = np.moveaxis(
            np.moveaxis(result, axis, -1) @ (1 - abs(np.arange(x.shape[axis])[:, None] - places)).clip(0), -1, axis
        )
    yield result, "resample2d", x, options | {"axes": axes, "mode": mode}


def movements(dice: Dice):
    x = dice.values(*dice.shape())
    order, axes, repeats = (
        dice.random.permutation(x.ndim).tolist(),
        dice.axes(x.ndim),
        dice.sizes(x.ndim, most=1 + (x.ndim < 5)),
    )
    yield x.transpose(order), "transpose", x, {"permutation": order}
    yield np.flip(x, axes) if axes else x, "reverse", x, {"axes": axes}
    yield np.tile(x, repeats), "tile", x, repeats
    starts, strides = [dice.size(0, size - 1) for size in x.shape], dice.sizes(x.ndim, most=3)
    sizes = [dice.size(1, size - start) for size, start in zip(x.shape, starts, strict=True)]
    cut = tuple(slice(start, start + size, stride) for start, size, stride in zip(starts, sizes, strides, strict=True))
    yield x[cut], "slice", x, starts, sizes, {"strides": strides}
    if x.ndim:
        pads, mode = [dice.sizes(2, 0, size - 1) for size in x.shape], dice.pick("constant", "edge", "reflection")
        yield np.pad(x, pads, mode.removesuffix("ion")), "pad", x, *np.transpose(pads).tolist(), {"mode": mode}
        yield np.split(x, x.shape[order[0]], order[0]), "split", x, x.shape[order[0]], {"axis": order[0]}
        indices = np.array(dice.random.integers(-6, 6, dice.sizes(min(dice.size(0, 2), 9 - x.ndim))), "int32")
        size = x.shape[order[0]]
        yield x.take(indices.clip(-size, size - 1), order[0]), "gather", x, indices, {"axis": order[0]}
        lead = np.array(x.shape[: dice.size(1, x.ndim)])
        indices = dice.random.integers(-6, 6, [*dice.sizes(dice.size(0, 1)), len(lead)])
        yield x[tuple(indices.clip(-lead, lead - 1).T)], "gatherND", x, indices


def quantization(dice: Dice):
    blocks = dice.shape()
    repeats = dice.sizes(len(blocks), most=3 if len(blocks) < 5 else 1)
    scale = np.array(2.0 ** dice.random.integers(-6, -4, blocks), dice.dtype)
    zero, ones = np.array(dice.random.integers(-100, 100, blocks), "int8"), np.ones(repeats)
    x = dice.values(*np.multiply(blocks, repeats).astype(int))
    steps = np.array((np.rint(x / np.kron(scale, ones)) + np.kron(zero, ones)).clip(-128, 127), "int8")
    yield steps, "quantizeLinear", x, scale, zero
    yield (steps - np.kron(zero, ones)) * np.kron(scale, ones), "dequantizeLinear", steps, scale, zero


def recurrent_step(options: dict, direction: int, weights, x, hidden, cell):
    """The gates are named by the letters of the layout."""

    def gates(values, layout=options["layout"]):
        return dict(zip(layout, np.split(wide(values), len(layout), -1), strict=True))

    f, g, *h = (ACTIVATIONS[name] for name in options["activations"])
    own, recurrent = (gates(values[direction].T) for values in weights)
    zeros = np.zeros((2, weights[0].shape[1]))
    bias, recurrent_bias = (gates(options.get(name, zeros)[direction]) for name in ("bias", "recurrentBias"))
    ahead = {gate: x @ own[gate] + bias[gate] for gate in own}
    back = {gate: hidden @ recurrent[gate] + recurrent_bias[gate] for gate in own}
    if h:
        peephole = gates(options.get("peepholeWeight", zeros[:, : 3 * hidden.shape[1]])[direction], "iof")
        admit, emit, keep = (f(ahead[gate] + back[gate] + peephole[gate] * cell) for gate in "iof")
        cell = keep * cell + admit * g(ahead["g"] + back["g"])
        return emit * h[0](cell), cell
    update, reset = (f(ahead[gate] + back[gate]) for gate in "zr")
    recalled = reset * back["n"] if options["resetAfter"] else (reset * hidden) @ recurrent["n"] + recurrent_bias["n"]
    return update * hidden + (1 - update) * g(ahead["n"] + recalled), cell


def recurrences(dice: Dice):
    for name, layouts in ("gru", ("zrn", "rzn")), ("lstm", ("iofg", "ifgo")):
        steps, batch, inputs, size = dice.sizes(4, most=3)
        direction, states = dice.pick("forward", "backward", "both"), len(layouts[0]) - 2
        count, rows = 1 + (direction == "both"), len(layouts[0]) * size
        x, weights = (
            dice.values(steps, batch, inputs),
            [dice.values(count, rows, width) / 4 for width in (inputs, size)],
        )
        usual = ["sigmoid", "tanh", "tanh"][: states + 1]
        options = {
            "layout": dice.pick(*layouts),
            "activations": dice.pick(usual, usual, [dice.pick(*ACTIVATIONS) for _ in usual]),
        }
        options |= dice.some(bias=dice.values(count, rows) / 4, recurrentBias=dice.values(count, rows) / 4)
        options |= (
            dice.some(peepholeWeight=dice.values(count, 3 * size) / 4)
            if states == 2
            else {"resetAfter": dice.pick(True, False)}
        )
        names = ["initialHiddenState", "initialCellState"]
        initial = dice.some(**{key: dice.values(count, batch, size) for key in names[:states]})
        first = [initial.get(key, np.zeros((count, batch, size), dice.dtype)) for key in names]
        last, sequence = wide(first), np.zeros((steps, count, batch, size))
        for way in range(count):
            for step in range(steps)[:: -1 if way or direction == "backward" else 1]:
                last[:, way] = recurrent_step(options, way, weights, x[step], *last[:, way])
                sequence[step, way] = last[0, way]
        whole = options | initial | {"direction": direction, "returnSequence": dice.pick(True, False)}
        yield [*last[:states], sequence][: states + whole["returnSequence"]], name, x, *weights, steps, size, whole
        result = recurrent_step(options, 0, weights, x[0], wide(first[0][0]), wide(first[1][0]))
        single = {key: value[0] if isinstance(value, np.ndarray) else value for key, value in options.items()}
        operands = [values[0] for values in (x, *weights, *first[:states])]
        yield list(result[:states]), f"{name}Cell", *operands, size, single


FAMILIES = [
    broadcasting,
    matrices,
    convolutions,
    poolings,
    reductions,
    normalizations,
    resampling,
    movements,
    quantization,
    recurrences,
]
