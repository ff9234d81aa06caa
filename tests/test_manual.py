"""The README's code runs, and the manual's links and chart hold."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import BUILD, ROOT, UNDER_ASAN
from onnx import helper

needs_plain_build = pytest.mark.skipif(UNDER_ASAN, reason="a plain program cannot load the sanitized library")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", PAGES[0].read_text(), re.S)


def save_doubling(path: str, shape: list[int]) -> None:
    ports = [models.port(name, "f4", shape) for name in "xy"]
    Path(models.save([helper.make_node("Add", ["x", "x"], ["y"])], ports[:1], ports[1:])).rename(path)


@needs_plain_build
def test_the_c_runs(rabbet):
    save_doubling("model.onnx", [1, 3])
    (code,) = blocks("c")
    command = re.search(r"built by `(.*?)`", PAGES[0].read_text())[1]
    Path("app.c").write_text(code)
    Path("include").symlink_to(ROOT / "include")
    Path("build").symlink_to(BUILD)
    subprocess.run([*command.split(), "-Wall", "-Wextra", "-Werror"], check=True)
    assert subprocess.check_output("./a.out", env=rabbet.environment) == b"2 4 6\n"
    uncached = subprocess.run("./a.out", env={}, capture_output=True, check=True)
    assert uncached.stderr.startswith(b"rabbet: warning: 'model.onnx' will not be cached")


@needs_plain_build
def test_the_python_runs(rabbet):
    save_doubling("model.onnx", [1, 3])
    (code,) = blocks("python")
    environment = rabbet.environment | {"PYTHONPATH": str(BUILD / "python")}
    for outcome in ("miss", "hit"):
        printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        assert printed == f"[[2. 4. 6.]] {outcome}\n"


def test_the_commands_run(rabbet):
    from PIL import Image

    nodes = [helper.make_node("Einsum", ["x"], ["y"], equation="nchw->nw")]
    model = models.save(nodes, [models.port("x", "f4", [1, 3, 8, 8])], [models.port("y", "f4", [1, 8])])
    Path(model).rename("resnet.onnx")
    save_doubling("model.onnx", [1, 3])
    Image.fromarray(np.tile(np.arange(0, 256, 4, np.uint8), (64, 1))).convert("RGB").save("cat.jpg")
    Path("labels.txt").write_text("".join(f"column {index}\n" for index in range(8)))
    run, verify = (shlex.split(line)[1:] for line in blocks("sh")[-1].splitlines())
    assert [row["label"] for row in rabbet.json(*run)["top"]] == [f"column {index}" for index in (7, 6, 5, 4, 3)]
    assert rabbet.json(*verify)["passed"]


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_link_leads_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_chart_shows_the_tables_figures():
    drawn = subprocess.check_output([sys.executable, ROOT / "bench/chart.py"], text=True)
    assert drawn == (ROOT / "docs/performance.svg").read_text()
