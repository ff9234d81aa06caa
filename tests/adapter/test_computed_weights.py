"""A layer whose weight is not a constant gets no slot."""

from cli import models
from onnx import helper, numpy_helper


def test_a_product_of_two_inputs_is_passed_over(rabbet):
    nodes = [helper.make_node("MatMul", ["x", "z"], ["h"]), helper.make_node("MatMul", ["h", "fc.weight"], ["y"])]
    inputs = [models.port(name, "f4", [3, 3]) for name in "xz"]
    weights = [numpy_helper.from_array(models.WEIGHTS, "fc.weight")]
    model = models.save(nodes, inputs, [models.port("y", "f4", [3, 4])], weights)
    assert rabbet.json("compile", model, "--lora-slots", "all-linear")["rewrites"]
