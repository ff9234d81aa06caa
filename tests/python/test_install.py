"""Each way to install, into a fresh environment outside the checkout. Each compiles the library again."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from fnmatch import fnmatch
from pathlib import Path

import pytest
from cli import models
from cli.driver import ROOT, only_in_full, output_of
from PIL import Image

pytestmark = only_in_full


@pytest.fixture(autouse=True)
def fresh_environment(scratch, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    output_of(sys.executable, "-m", "venv", "fresh")


def install_and_use(requirement, backend="onnxruntime"):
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
    assert f"{ROOT}/" not in output_of("fresh/bin/python", "-c", source)


def test_from_the_checkout():
    install_and_use(ROOT)


def test_from_git_with_an_extra():
    install_and_use(f"rabbet[openvino] @ git+file://localhost{ROOT}", "openvino")


@pytest.fixture
def clean_debian(tmp_path):
    """Runs a command in a root with Python and no compiler, whose /work is the test's folder."""
    if os.geteuid():
        pytest.skip("making a Debian root needs the superuser")
    root = tmp_path.with_name(f"{tmp_path.name}-root")
    output_of("debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root)
    mounts = f"mkdir -p {root}/work && mount --bind . {root}/work && mount -t proc proc {root}/proc"
    start = "unshare", "--mount", "sh", "-c", f'{mounts} && exec chroot {root} env -i -C /work PATH=/usr/bin "$@"', "sh"
    yield lambda *command: output_of(*start, *command)
    shutil.rmtree(root)


def test_from_a_wheel_in_a_clean_debian(clean_debian):
    wheel = Path(output_of(ROOT / "dev", "wheel").strip())
    assert fnmatch(wheel.name, "rabbet-*-cp311-abi3-manylinux*.whl")
    output_of("fresh/bin/pip", "download", "-q", "-d", "wheels", wheel)
    assert not clean_debian("sh", "-c", "command -v cc gcc clang || true")
    clean_debian("python3", "-m", "venv", "inside")
    clean_debian("inside/bin/pip", "install", "-q", "--no-index", "-f", "wheels", "rabbet")
    assert list(Path("inside").rglob("licenses/libjansson4/copyright"))
    models.linear()
    report = json.loads(
        clean_debian("inside/bin/rabbet", "run", "model.onnx", *models.X_INPUT, "--cache-dir=c", "--json")
    )
    assert (report["check"], report["outputs"][0]["first_values"]) == ("agrees", models.Y.ravel()[:6].tolist())
    Path("program.py").write_text(f"""if True:
        import onnxruntime
        session = onnxruntime.InferenceSession("model.onnx")
        print(session.runs_on, session.run(None, {{"x": {models.X.tolist()}}})[0].tolist())
    """)
    assert clean_debian("inside/bin/python", "-m", "rabbet", "program.py").strip() == f"rabbet {models.Y.tolist()}"


def test_without_the_libraries_for_images_and_sounds():
    absent = "-DSTB_LIBRARY=OFF", "-DSNDFILE_LIBRARY=OFF", "-DRABBET_WARNINGS_AS_ERRORS=ON", "-DCMAKE_BUILD_TYPE=Debug"
    output_of(
        "cmake", "-S", ROOT, "-B", "plain", "-G", "Ninja", f"-DRABBET_WHEELS={sysconfig.get_path('platlib')}", *absent
    )
    output_of("cmake", "--build", "plain", "--target", "rabbet_command")
    Image.new("RGB", (4, 4)).save("a.png")
    command = ["plain/bin/rabbet", "run", models.copy("f4", [1, 3, 4, 4]), "--input", "a.png"]
    assert "install libstb-dev" in subprocess.run(command, capture_output=True, text=True).stderr
