"""Each way to install, into a fresh environment outside the checkout. Each compiles the library again."""

import json
import os
import sys
from pathlib import Path

import pytest
from cli import models
from cli.driver import ROOT, only_in_full, output_of

pytestmark = only_in_full
PART_OF_MANYLINUX = {"libc", "libm", "libpthread", "libexpat", "libz", "libgcc_s", "libstdc++"}


@pytest.fixture(autouse=True)
def fresh_environment(scratch, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    output_of(sys.executable, "-m", "venv", "fresh")


def install_and_use(requirement, backend="onnxruntime") -> str:
    """Gives the files that the process had mapped."""
    output_of("fresh/bin/pip", "install", "-q", requirement)
    models.linear()
    flags = ["--backend", backend, "--cache-dir=first", "--json"]
    report = json.loads(output_of("fresh/bin/rabbet", "run", "model.onnx", *models.X_INPUT, *flags))
    assert report["cache"] == "miss"
    assert report["isolation"] != "none"
    source = f"""if True:
        import importlib.metadata, importlib.resources, rabbet
        model = rabbet.Model("model.onnx", backend="{backend}", context=rabbet.Context(cache_dir="second"))
        assert (model.info.cache, model.info.isolation) == ("miss", "{report["isolation"]}")
        assert model.run({{"x": {models.X.tolist()}}})["y"].tolist() == {models.Y.tolist()}
        assert rabbet.__version__ == importlib.metadata.version("rabbet")
        assert (importlib.resources.files("rabbet") / "py.typed").is_file()
        print(open("/proc/self/maps").read())
    """
    mapped = output_of("fresh/bin/python", "-c", source)
    assert f"{ROOT}/" not in mapped
    return mapped


def test_from_the_checkout():
    install_and_use(ROOT)


def test_from_git_with_an_extra():
    install_and_use(f"rabbet[openvino] @ git+file://localhost{ROOT}", "openvino")


def test_from_a_wheel_that_brings_its_libraries(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    output_of("fresh/bin/pip", "wheel", "-q", "--no-deps", "-w", "plain", ROOT)
    output_of(sys.executable, "-m", "auditwheel", "repair", "-w", "repaired", *Path("plain").glob("*.whl"))
    (wheel,) = Path("repaired").glob("rabbet-*-cp311-abi3-manylinux*.whl")
    assert "rabbet.libs/libjansson" in install_and_use(wheel)
    programs = [*Path("fresh").rglob("rabbet/bin/rabbet"), *Path("fresh").rglob("rabbet-worker")]
    assert len(programs) == 2
    for program in programs:
        outside = [line.split()[0] for line in output_of("ldd", program).splitlines() if "=> /lib" in line]
        assert {name.split(".")[0] for name in outside} <= PART_OF_MANYLINUX
