"""The matcher, by way of the RMS norm: what it takes, what it leaves, and what it says of that."""

import numpy as np
import onnx
import pytest
from cli.driver import ROOT
from onnx import numpy_helper, parser

MEAN = "square = Pow (x, two) mean = ReduceMean (square, last)"
ROOT_OF_MEAN = f"{MEAN} shifted = Add (mean, epsilon) root = Sqrt (shifted)"
SPELLINGS = {
    "optimum": f"{ROOT_OF_MEAN} inverse = Div (one, root) normed = Mul (x, inverse) y = Mul (weight, normed)",
    "torch": f"{ROOT_OF_MEAN} inverse = Reciprocal (root) normed = Mul (x, inverse) y = Mul (normed, weight)",
    "divided": f"{ROOT_OF_MEAN} normed = Div (x, root) y = Mul (normed, weight)",
    "swapped": """square = Mul (x, x) mean = ReduceMean <keepdims = 1> (square, last) shifted = Add (epsilon, mean)
        inverse = Pow (shifted, minus_half) normed = Mul (inverse, x) y = Mul (weight, normed)""",
}
TORCH = SPELLINGS["torch"]


def save(nodes, dtype="float", outputs="", functions=""):
    text = f"""<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        main ({dtype}[N, 4, 4] x) => ({dtype}[N, 4, 4] y{outputs})
        <float one = {{1}}, float two = {{2}}, float three = {{3}}, float minus_half = {{-0.5}},
         float epsilon = {{0.25}}, int64[1] last = {{-1}}, int64[1] middle = {{1}}, bool yes = {{1}}>
        {{ {nodes} }} {functions}"""
    model = parser.parse_model(text)
    weight = np.array([0.5, 1, 2, -1], np.float16 if dtype == "float16" else np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weight, "weight"))
    onnx.save(model, "model.onnx")


def run(rabbet, tolerance=1e-6):
    """Whether the norm was taken, and the log. The results are those of the model as it is."""
    arguments = "model.onnx", "--backend=onnxruntime", "--random", "--shape=x=4x4x4"
    result = rabbet("run", *arguments, "--json", "--verbose")
    found, expected = rabbet.outputs(*arguments), rabbet.outputs(*arguments, "--no-rewrite")
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, strict=True)
    return "rms_norm" in result.json["rewrites"], result.err


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_taken(rabbet, spelling):
    save(SPELLINGS[spelling])
    assert run(rabbet)[0]


def test_casts_around_the_norm_are_taken_with_it(rabbet):
    inner = TORCH.replace("(x,", "(wide,").replace("y = Mul (normed, weight)", "")
    save(f"wide = Cast <to = 1> (x) {inner} narrow = Cast <to = 10> (normed) y = Mul (weight, narrow)", "float16")
    assert run(rabbet, 2e-3)[0]


def test_a_norm_in_a_subgraph_is_taken(rabbet):
    branch = f"g () => (float[N, 4, 4] p) {{ {TORCH.replace('y =', 'p =')} }}"
    save(f"y = If (yes) <then_branch = {branch}, else_branch = h () => (float[N, 4, 4] q) {{ q = Neg (x) }}>")
    assert run(rabbet)[0]


def test_a_norm_in_a_function_is_taken(rabbet):
    names = "x, weight, two, last, epsilon"
    save(
        f"y = local.norm ({names})",
        functions=f'<domain: "local", opset_import: ["" : 21]> norm ({names}) => (y) {{ {TORCH} }}',
    )
    assert run(rabbet)[0]


@pytest.mark.parametrize(
    ("nodes", "outputs", "reason"),
    [
        (TORCH.replace("ReduceMean", "ReduceMean <keepdims = 0>"), "", "the attribute keepdims of ReduceMean is not 1"),
        (TORCH.replace("two", "three"), "", "'three' is not the number 2"),
        (TORCH.replace("last", "middle"), "", "the mean is not over the last axis alone"),
        (TORCH.replace("weight", "x"), "", "the weight is not known to be a vector"),
        (TORCH.replace("ReduceMean", "ReduceSum"), "", "'mean', from ReduceSum, is not the mean of the pattern"),
        (TORCH, ", float[N, 4, 1] root", "'root' is also an output"),
        (f"{TORCH} z = Neg (normed)", ", float[N, 4, 4] z", "'normed' is also used by the node 'z'"),
    ],
)
def test_a_near_miss_is_left_alone_and_logged_with_its_reason(rabbet, nodes, outputs, reason):
    save(nodes, outputs=outputs)
    is_taken, log = run(rabbet)
    assert log.count("nearly") == 1
    assert not is_taken and "the pattern for an RMS norm nearly matches at 'y'" in log and reason in log


def test_the_end_of_a_layer_norm_is_left_to_the_vendor_without_a_word(rabbet):
    save(f"centre = ReduceMean (x, last) c = Sub (x, centre) {SPELLINGS['divided'].replace('(x,', '(c,')}")
    is_taken, log = run(rabbet)
    assert not is_taken and "nearly" not in log


def test_every_norm_of_an_optimum_export_is_taken(rabbet):
    folder = ROOT / "tests/decoders/optimum-llama"
    result = rabbet("run", folder / "model.onnx", "--data", folder, "--backend=onnxruntime", "--json", "--verbose")
    assert result.json["rewrites"][:2] == ["rms_norm", "norms"] and "norm nearly" not in result.err
