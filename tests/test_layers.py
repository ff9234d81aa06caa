"""A folder includes only the folders above it in docs/architecture.md, and no backend knows another."""

import re

from cli.driver import ROOT

LAYERS = re.findall(r"^\| `src/(\w+)/` \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)


def includes(pattern: str):
    for path in ROOT.glob(pattern):
        for name in re.findall(r'^#\s*include "(\w+/[^"]+)"', path.read_text(), re.MULTILINE):
            yield path.relative_to(ROOT).parts, name.split("/")


def test_every_folder_has_its_place():
    assert sorted(LAYERS) == sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())


def test_a_folder_includes_only_those_above_it():
    order = ["rabbet", *LAYERS]
    assert [
        (file, name) for file, name in includes("src/*/**/*.[ch]") if order.index(name[0]) > order.index(file[1])
    ] == []
    assert {name[0] for _, name in includes("include/rabbet/*.h")} == {"rabbet"}


def test_no_backend_knows_another_and_nothing_else_knows_any():
    inner = [(file, name) for file, name in includes("src/**/*.[ch]") if name[0] == "backends" and len(name) > 2]
    assert inner and [(file, name) for file, name in inner if list(file[1:3]) != name[:2]] == []


def test_only_the_onnx_folder_sees_a_protobuf_message():
    seeing = {file[:2] for file, name in includes("[st]*/**/*.[ch]") if name[-1] in ("messages.h", "onnx.pb-c.h")}
    assert seeing == {("src", "onnx")}
    assert not [file for file, name in includes("src/onnx/**/*.h") if name[-1] == "messages.h"]
