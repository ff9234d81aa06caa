"""The C ABI, against the record of the last release. `./dev record-abi` writes that record."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from cli.driver import BUILD, ROOT, output_of

pytestmark = pytest.mark.skipif(
    not os.environ.get("RABBET_SANITIZE"), reason="needs debug information, which the sanitized build has"
)
RECORDS = Path(__file__).parent
# No function of the library leads to a backend's table, so the example backend stands for that half.
LIBRARIES = {"library": "lib/librabbet.so", "backend": "examples/libecho_backend.so"}
GROWTH = re.compile(
    r"'struct (?P<name>\w+)[^']*' changed:\n +type size changed from (?P<size>\d+) to \d+ \(in bits\)\n"
    r" +\d+ data member insertions?:\n(?P<members>(?: {4}'.*\n)+)(?! )"
)


def hide_opaque_structs(folder: Path) -> Path:
    """libabigail would go by the names of files, and private headers have the names of the public ones."""
    headers = "".join(path.read_text() for path in (ROOT / "include/rabbet").iterdir())
    names = "|".join(re.findall(r"typedef struct (\w+) \1;", headers))
    path = folder / "opaque.ini"
    # With this label, a type is left opaque instead of being dropped with the parameters that use it.
    label = "Artificial private types suppression specification"
    path.write_text(f"[suppress_type]\nlabel = {label}\ntype_kind = struct\nname_regexp = ^({names})$\ndrop = yes\n")
    return path


def describe(name: str, folder: Path) -> Path:
    flags = ["--no-corpus-path", "--no-comp-dir-path", "--no-architecture", "--no-elf-needed", "--no-show-locs"]
    flags += ["--drop-undefined-syms", "--exported-interfaces-only", "--type-id-style", "hash"]
    path = folder / f"{name}.abi"
    with tempfile.TemporaryDirectory() as scratch:
        flags += ["--suppressions", str(hide_opaque_structs(Path(scratch)))]
        subprocess.run(["abidw", *flags, "--out-file", path, BUILD / LIBRARIES[name]], check=True)
    path.write_text(path.read_text().replace(f"{ROOT}/", ""))
    return path


def breaks(old: Path, new: Path) -> list[str]:
    """What abidiff reports, less new functions, and new fields at the end of a struct that leads with its size."""
    line = ["abidiff", "--leaf-changes-only", "--no-added-syms", old, new]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    assert not result.returncode & 3, result.stderr
    sized = {
        struct.get("name")
        for struct in ElementTree.parse(old).iter("class-decl")
        if struct.find("data-member/var-decl[@name='struct_size']") is not None
    }

    def unless_growth(change: re.Match) -> str:
        offsets = map(int, re.findall(r"at offset (\d+)", change["members"]))
        return "" if change["name"] in sized and min(offsets) >= int(change["size"]) else change[0]

    return [row for row in GROWTH.sub(unless_growth, result.stdout).splitlines() if row and "summary" not in row]


@pytest.mark.parametrize("name", LIBRARIES)
def test_nothing_that_was_released_has_changed(name, tmp_path):
    assert breaks(RECORDS / f"{name}.abi", describe(name, tmp_path)) == []


def public_names(records: Path) -> set[str]:
    """What a program compiles in, and abidiff does not see: names, the values of macros, and those of status names."""
    header = ("-I", ROOT / "include", "-include", "rabbet/rabbet.h", "-include", "rabbet/backend.h", "-xc", os.devnull)
    text = output_of("cc", "-E", "-dD", "-P", *header)
    names = set(re.findall(r"\b(?:rabbet|RABBET)_\w+(?<!_H)\b", text))
    names |= set(re.findall(r"^#define ((?!RABBET_VERSION|RABBET_API)RABBET_\w+ \S+)$", text, re.M))
    names |= set(re.findall(r'X\((RABBET_\w+, "\w+")\)', text))
    for library in LIBRARIES:
        for struct in ElementTree.parse(records / f"{library}.abi").iter("class-decl"):
            if struct.get("name").startswith("rabbet_"):
                names |= {f"{struct.get('name')}.{field.get('name')}" for field in struct.iter("var-decl")}
    return names


def test_no_name_or_constant_that_was_released_has_gone(tmp_path):
    for library in LIBRARIES:
        describe(library, tmp_path)
    assert set((RECORDS / "names.txt").read_text().splitlines()) - public_names(tmp_path) == set()


def without_last_field(tree: ElementTree.ElementTree, name: str) -> None:
    for struct in tree.iterfind(f".//class-decl[@name='{name}'][data-member]"):
        struct.set("size-in-bits", struct[-1].get("layout-offset-in-bits"))
        struct.remove(struct[-1])


def changed(tree: ElementTree.ElementTree, path: str, key: str, value: str) -> None:
    for element in tree.iterfind(path):
        element.set(key, value)


EARLIER_RELEASES = {
    "a sized struct grew": (False, lambda tree: without_last_field(tree, "rabbet_open_options")),
    "a plain struct grew": (True, lambda tree: without_last_field(tree, "rabbet_fixed_shape")),
    "a field moved": (
        True,
        lambda tree: changed(tree, ".//var-decl[@name='cache_dir']/..", "layout-offset-in-bits", "8"),
    ),
    "a code changed": (True, lambda tree: changed(tree, ".//enumerator[@name='RABBET_CANCELLED']", "value", "99")),
    "a function went": (True, lambda tree: changed(tree, ".//elf-symbol[@name='rabbet_version']", "name", "rabbet_x")),
}


@pytest.mark.parametrize("story", EARLIER_RELEASES)
def test_a_break_is_told_from_growth(story, tmp_path):
    is_break, edit = EARLIER_RELEASES[story]
    tree = ElementTree.parse(RECORDS / "library.abi")
    edit(tree)
    tree.write(tmp_path / "earlier.abi")
    assert bool(breaks(tmp_path / "earlier.abi", RECORDS / "library.abi")) == is_break


if __name__ == "__main__":
    for library in LIBRARIES:
        describe(library, Path(sys.argv[1]))
    Path(sys.argv[1], "names.txt").write_text("".join(f"{name}\n" for name in sorted(public_names(Path(sys.argv[1])))))
