"""The package's copies of what the C headers declare."""

import ctypes
import inspect
import re
from pathlib import Path

from cli.driver import ROOT, output_of

import rabbet
from rabbet import _abi, _analysis, _calls, _graph


def test_each_struct_and_constant_is_the_headers():
    claims = [
        f"RABBET_{name} == {value}" for name, value in vars(_abi).items() if re.match("SOURCE_|NUMBER_|TEXT_", name)
    ]
    claims += [f"RABBET_{name} == {value}" for name, value in vars(_calls).items() if name.startswith("LOG_")]
    for struct in _abi.Struct.__subclasses__():
        name = struct.__name__
        claims.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
        for field, kind in struct._fields_:
            claims.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
            claims.append(f"sizeof((({name} *)0)->{field}) == {ctypes.sizeof(kind)}")
    assert len(claims) > 400
    lines = [f'_Static_assert({claim}, "{claim}");' for claim in claims]
    Path("claims.c").write_text("\n".join(['#include "rabbet/rabbet.h"', *lines]))
    output_of("gcc", "-fsyntax-only", f"-I{ROOT}/include", "claims.c")


def test_each_status_has_an_exception():
    names = re.findall(r'X\(RABBET_\w+, "(\w+)"\)', (ROOT / "include/rabbet/error.h").read_text())
    assert [error.status for error in rabbet.Error.__subclasses__()] == names[1:]


def test_each_option_of_an_operator_is_declared():
    assert set(_graph.OperatorOptions.__annotations__) == set(_abi.OperatorOptions._types) - {"struct_size"}


def test_each_operator_has_the_name_that_it_has_in_c():
    header = (ROOT / "include/rabbet/operators.h").read_text()
    in_c = set(re.findall(r"rabbet_graph_(\w+)[,(]", header)) - {"apply"}
    assert len(in_c) == 95
    assert in_c <= set(dir(rabbet.Graph()))


def test_the_manual_has_each_option_and_method():
    names = {*_analysis.CheckOptions.__annotations__}
    for function in (rabbet.Context, rabbet.Model.session, rabbet.verify, rabbet.tune):
        names |= inspect.signature(function).parameters.keys() - {"self"}
    for owner in (
        rabbet.Context,
        rabbet.Model,
        rabbet.Session,
        rabbet.Tokenizer,
        rabbet.Generator,
        rabbet.InferenceSession,
        rabbet.SessionOptions,
    ):
        names |= {name for name in dir(owner) if not name.startswith("_")}
    assert names - set(re.findall(r"\w+", (ROOT / "docs/python.md").read_text())) == set()
