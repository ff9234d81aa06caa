"""Help, flags and exit codes."""

import re
import shlex

import pytest
from cli import models
from cli.driver import ERROR, ROOT, USAGE

COMMANDS = ["devices", "inspect", "run", "generate", "tokenize", "bench", "verify", "tune", "compile", "cache", "gdn"]


@pytest.mark.parametrize("word", ["--help", "-h", "help"])
def test_help_lists_every_command(rabbet, word):
    assert re.findall(r"^  (\w+) ", rabbet(word).out, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example_that_it_accepts(rabbet, command):
    text = rabbet(command, "--help").out
    assert text.startswith(f"Usage: rabbet {command} ")
    assert rabbet("help", command).out == rabbet(command, "-h").out == text
    result = rabbet(*shlex.split(text.splitlines()[-1])[1:], codes=[0, ERROR])
    assert result.code == 0 or re.search("cannot open '(model.onnx|smollm2/|pirate/)'", result.err)


def test_help_lists_only_the_flags_that_a_command_takes(rabbet):
    assert "--runs" in rabbet("bench", "--help").out
    assert "--runs" not in rabbet("run", "--help").out


def test_the_reference_has_every_flag(rabbet):
    offered = {flag for command in COMMANDS for flag in re.findall(r"--[a-z-]+", rabbet(command, "--help").out)}
    assert offered <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/command.md").read_text()))


def test_version_is_printed(rabbet):
    assert re.fullmatch(r"rabbet \d+\.\d+\.\d+\n", rabbet("--version").out)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Usage: rabbet COMMAND"),
        ("rnu", "there is no command 'rnu'"),
        ("help rnu", "there is no command 'rnu'"),
        ("devices --device gpu", "--device needs --self-test"),
        ("gdn data --heads 1 --lora a", "--lora is for models"),
        ("run m --output y", "--output-dir writes files"),
        ("inspect m --lora-map map", "--lora-map needs --lora"),
        ("verify m --steps 1.9", "expected a whole number"),
        ("run m --format foo", "foo"),
        ("run m --threads 1025", "the limit of 1024"),
        ("run", "MODEL is missing"),
        ("run m x.npy", "'x.npy' is one argument too many"),
        ("run m --back openvino", "there is no flag '--back'"),
        ("run m -j", "there is no flag '-j'"),
        ("run m --runs 3", "does not take --runs"),
        ("run m --backend", "--backend needs NAME"),
        ("run m --backend=", "--backend needs NAME"),
        ("run m --backend --json", "--backend needs NAME"),
        ("run m --json=yes", "--json takes no value"),
        ("run m --threads -1", "--threads -1: expected a whole number"),
        ("run m --seed 99999999999999999999", "expected a whole number"),
        ("run m --precision int4", "expected f32, f16, bf16 or int8"),
        ("run m --sandbox maybe", "expected best, full or off"),
        ("run m --option key", "expected a name, '=' and a value"),
        ("run m --shape 1x3", "such as input_ids=1x128"),
        ("run m --shape x=1x", "such as input_ids=1x128"),
        ("run m --shape x=-1x3", "such as input_ids=1x128"),
        ("run m --compile-memory lots", "such as 512M or 2G"),
        ("run m --compile-timeout 0", "expected more than 0"),
        ("bench m --runs 0", "expected at least 1"),
        ("bench m --seconds 0,5", "such as 0.5"),
        ("tune m --goal speed", "latency"),
        ("verify m --data d --atol nan", "expected a number"),
        ("compile m --no-cache", "cannot take --no-cache"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_why(rabbet, line, message):
    assert message in rabbet.error(*line.split(), code=USAGE)


@pytest.mark.parametrize("flags", ["--backend openvino --shape x=2x3", "--backend=openvino --shape=x=2x3"])
def test_a_value_follows_a_space_or_an_equals_sign(rabbet, flags):
    report = rabbet.json("run", *flags.split(), models.linear(), "--random")
    assert (report["backend"], report["outputs"][0]["shape"]) == ("openvino", [2, 4])


@pytest.mark.parametrize("sizes", ["5X3", "5,3", "[5, 3]", "(5, 3)"])
def test_a_shape_can_be_typed_as_other_tools_print_it(rabbet, sizes):
    assert rabbet.outputs(models.linear(), "--random", "--shape", f"x={sizes}")["y"].shape == (5, 4)


def test_two_dashes_end_the_flags(rabbet):
    models.linear(path="--odd.onnx")
    assert rabbet("inspect", "--json", "--", "--odd.onnx").json["format"] == "onnx"


def test_a_result_that_cannot_be_written_is_an_error(rabbet):
    with open("/dev/full", "wb") as full:
        assert "cannot write the result" in rabbet.error("inspect", models.linear(), stdout=full)
