"""How --input, --data, --random and --shape find a value for each input."""

from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import assert_same
from cli.models import X, Y, write
from onnx import helper, numpy_helper


@pytest.fixture
def pair(rabbet):
    return models.copies({"a": ("i8", ["n"]), "b": ("i8", ["n"])})


def lists(outputs) -> list[list]:
    return [array.tolist() for array in outputs.values()]


@pytest.mark.parametrize("values", [("a=[1]", "b=[2]"), ("b=[2]", "a=[1]"), ("[1]", "[2]"), ("[2]", "a=[1]")])
def test_inputs_go_by_name_and_the_rest_by_position(rabbet, pair, values):
    assert lists(rabbet.outputs(pair, "--input", values[0], "--input", values[1])) == [[1], [2]]


def test_names_and_paths_may_hold_an_equals_sign(rabbet):
    model = models.copies({"k=v": ("f4", [2, 3]), "other": ("f4", [2, 3])})
    outputs = rabbet.outputs(model, "--input", f"k=v={write('lr=1.npy', X)}", "--input", write("lr=2.npy", -X))
    assert lists(outputs) == [X.tolist(), (-X).tolist()]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["c=[1]"], "no input 'c'; it has 'a' int64 [n], 'b' int64 [n]"),
        (["a=[1]"], "no value for 'b' int64 [n]; give --input NAME=FILE, --data DIR or --random"),
        (["a=[1]", "a=[2]"], "input 'a' is given twice"),
        (["[1]", "[2]", "[3]"], "[3] is one too many: the model has 2"),
        (["a=[[1, 2], [3, 4]]"], "input 'a': it is int64 [2, 2], but the model expects int64 [n]"),
        (["a=absent.npy"], "input 'a': cannot open 'absent.npy'"),
    ],
)
def test_a_wrong_input_gets_what_the_model_expects(rabbet, pair, values, message):
    assert message in rabbet.error("run", pair, *(f"--input={value}" for value in values))


def test_inputs_that_give_a_dimension_two_sizes_are_warned_of(rabbet, pair):
    warning = rabbet("run", pair, "--input", "[1, 2]", "--input", "[1, 2, 3]").err
    assert "input 'b' is int64 [n] and makes n 3, but it was already given as 2" in warning


def test_a_missing_batch_dimension_is_added_and_told_of(rabbet, backend):
    result = rabbet("run", models.linear(), "--input", write("x.npy", X[0]), "--backend", backend, "--output-dir", ".")
    assert "float32 [3] taken as float32 [1, 3]" in result.err
    assert_same(np.load("y.npy"), Y[:1])


@pytest.mark.parametrize("shape", [[2, 3], [3, 1], [1, 1, 3]])
def test_no_other_dimension_is_made_up(rabbet, shape):
    message = rabbet.error("run", models.copy("f4", shape), "--input", "[1, 2, 3]")
    assert f"it is float32 [3], but the model expects float32 {shape}" in message


def test_a_data_folder_holds_numbered_or_named_files(rabbet, pair):
    write("data/input_0.pb", np.array([1]))
    write("data/b.npy", np.array([2]))
    assert lists(rabbet.outputs(pair, "--data", "data")) == [[1], [2]]
    assert lists(rabbet.outputs(pair, "--data", "data", "--input", "b=[5]")) == [[1], [5]]


def test_a_numbered_tensor_that_names_its_input_goes_there(rabbet, pair):
    for number, name in enumerate("ba"):
        write(f"data/input_{number}.pb", numpy_helper.from_array(np.array([number]), name).SerializeToString())
    assert lists(rabbet.outputs(pair, "--data", "data")) == [[1], [0]]


@pytest.mark.parametrize(
    ("file", "folder", "message"),
    [
        ("data/input_2.pb", "data", "input_2.pb' has no place: the model has 2 inputs"),
        ("data/test_data_set_0/input_0.pb", "data", "such as --data data/test_data_set_0"),
        ("a.npy", "a.npy", "is not a folder; for one file, use --input"),
        ("a.npy", "absent", "cannot open the data folder 'absent'"),
    ],
)
def test_a_wrong_data_folder_is_explained(rabbet, pair, file, folder, message):
    write(file, np.array([1]))
    assert message in rabbet.error("run", pair, "--data", folder)


def test_random_inputs_follow_the_seed(rabbet):
    model = models.copy("f4", [64])
    first, again, other = (rabbet.outputs(model, "--random", "--seed", seed)["y"] for seed in (1, 1, 2))
    assert_same(first, again)
    assert (first != other).all() and -1 <= first.min() < 0 < first.max() <= 1


def test_random_inputs_fit_those_that_were_given(rabbet):
    model = models.copies(dict.fromkeys(["ids", "attention_mask", "types"], ("i8", ["batch", "tokens"])))
    outputs = rabbet.outputs(model, "--input", [list(range(40))], "--random")
    assert_same(outputs["attention_mask_out"], np.ones((1, 40), "i8"))
    assert set(outputs["types_out"][0]) == {0, 1}


def test_a_fixed_shape_holds_for_every_input_with_that_dimension(rabbet, pair, backend):
    line = (pair, "--backend", backend, "--shape", "a=4", "--random")
    assert [array.shape for array in rabbet.outputs(*line).values()] == [(4,), (4,)]
    assert "the model expects int64 [4]" in rabbet.error("run", *line, "--input", "b=[1]")


def test_a_shape_that_the_model_cannot_take_is_refused(rabbet):
    assert "is float32 [batch, 3], and cannot be" in rabbet.error("compile", models.linear(), "--shape", "x=1x4")
    assert "no input 'batch'; it has 'x'" in rabbet.error("compile", models.linear(), "--shape", "batch=1")


@pytest.mark.parametrize(("text", "expected"), [("[1.0, 2]", [1, 2]), ("1.5,2", [1.5, 2]), ("[1, 2]", [0.5, 1])])
def test_text_for_a_quantised_input_is_real_values_if_any_is_a_float(rabbet, text, expected):
    weights = [numpy_helper.from_array(np.float32(0.5), "scale"), numpy_helper.from_array(np.int8(0), "zero")]
    node = helper.make_node("DequantizeLinear", ["x", "scale", "zero"], ["y"])
    model = models.save([node], [models.port("x", "i1", [2])], [models.port("y", "f4", [2])], weights)
    for value in (text, write("x.csv", text)):
        assert lists(rabbet.outputs(model, "--input", value)) == [expected]


def concatenation(name: str):
    """y is a and then b, and every length has this name."""
    a, b, y = (models.port(port, "f4", [name]) for port in "aby")
    return models.save([helper.make_node("Concat", ["a", "b"], ["y"], axis=0)], [a, b], [y])


@pytest.mark.parametrize("name", ["?", "None", "-1", "dynamic"])
@pytest.mark.parametrize("fixed", [[], ["--shape=a=2"], ["--shape=b=3"], ["--shape=a=2", "--shape=b=3"]])
def test_dimensions_with_a_placeholder_for_a_name_may_differ(rabbet, backend, name, fixed):
    line = (concatenation(name), "--input=[1,2]", "--input=[3,4,5]", "--backend", backend, *fixed)
    assert "warning" not in rabbet("run", *line, "--output-dir=.").err
    assert_same(np.load("y.npy"), np.float32([1, 2, 3, 4, 5]))


def test_a_placeholder_is_shown_but_gives_no_size_to_another_input(rabbet):
    model = concatenation("?")
    assert rabbet.json("inspect", model)["inputs"][0]["shape"] == ["?"]
    assert rabbet.outputs(model, "--input=[1,2,3]", "--random")["y"].shape == (4,)


@pytest.mark.parametrize("value", ["[3]", "[[3]]", "x.npy"])
def test_a_scalar_takes_one_element_of_any_rank(rabbet, backend, value):
    write("x.npy", np.array([3]))
    assert_same(rabbet.outputs(models.copy("i8", []), "--input", value, "--backend", backend)["y"], np.array(3))


@pytest.mark.parametrize("value", ["[3, 4]", "[]"])
def test_a_scalar_takes_no_other_count(rabbet, value):
    assert "but the model expects int64 []" in rabbet.error("run", models.copy("i8", []), "--input", value)


@pytest.mark.parametrize(
    "text",
    [
        "# a, b\n# [c]\n1,2 # first\n3,4\n# end",
        "#X,Y\n####\n#Done?\n1\t2\t\t# first\n3\t4\t\t",
        "1;2\r\n3; 4;\r\n",
        "'1' '2'\n3 4",
        '"1","2"\n"3.0","4"',
        "# m\n[['1', 2], # one\n [3, 4]]",
    ],
)
def test_text_may_have_comments_semicolons_and_quotes(rabbet, text):
    for value in models.write("x.csv", text), text:
        outputs = rabbet.outputs(models.copies({"x": ("f4", [2, 2])}), "--input", value)
        assert outputs["x_out"].tolist() == [[1, 2], [3, 4]]


def test_a_comment_on_every_row_is_read_in_linear_time(rabbet):
    text = "".join(f"{row} 1 #{row:06}\n" for row in range(500_000))
    found = rabbet.outputs(models.copies({"x": ("f4", ["a", "b"])}), "--input", models.write("x.txt", text))["x_out"]
    assert found.shape == (500_000, 2) and found[-1].tolist() == [499_999, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_comment_in_any_language_does_not_make_text_raw(rabbet, encoding):
    Path("x.dat").write_bytes("# times µs\n1.0\n2.0\n".encode(encoding).ljust(24))
    assert rabbet.outputs(models.copies({"x": ("f4", ["n"])}), "--input=x.dat")["x_out"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("1,5;2,5", "both commas and semicolons"),
        ("1,5;\n2,5;", "both commas and semicolons"),
        ("[1 2; 3 4]", "both semicolons and spaces"),
        ('"1,5","2,5"', "quotes must hold one number"),
        ('"1"2', "expected a number"),
        ("# nothing", "holds no numbers"),
        ("width,height\n1,2", "start it with '#'"),
        ("1,2\n#N/A,4\n5,6", "line 2, character 1, at '#N/A,4': a spreadsheet's error"),
        ("1\n#DIV/0!\n3", "a spreadsheet's error"),
        ("1\t#NV\n3\t#WERT!", "a spreadsheet's error"),
        ("1;####;3\n4;####;6", "expected a number"),
        ("1 2 -1.#IND\n4 5 6", "expected a number"),
        ("1\t\t3\n4\t5\t\n", "empty cell"),
    ],
)
def test_text_that_could_mean_two_things_says_why(rabbet, text, reason):
    assert reason in rabbet.error(
        "run", models.copies({"x": ("f4", ["a", "b"])}), "--input", models.write("x.csv", text)
    )
