"""What `cmake --install` and `./dev dist` give, after a move."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from cli import models
from cli.driver import BUILD, FULL, ROOT, Command, output_of
from cli.models import X_INPUT, Y
from tflite_models import increment
from tflite_writer import serialise

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("RABBET_SANITIZE")), reason="a sanitized build is not for installing"
)
USER = Path(__file__).parent
ONNXRUNTIME = {"RABBET_ONNXRUNTIME_LIB": str(BUILD / "lib/rabbet/runtimes/onnxruntime")}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def assert_runs(rabbet, program, **variables):
    assert output_of(program, models.linear(), env=rabbet.environment | ONNXRUNTIME | variables) == "12\n"


def test_the_libraries_give_only_the_public_functions(prefix):
    shared = set(output_of("nm", "-Dj", "--defined-only", prefix / "lib/librabbet.so").split())
    static = set(output_of("nm", "-gj", "--defined-only", prefix / "lib/librabbet.a").split())
    headers = "".join(path.read_text() for path in (prefix / "include/rabbet").iterdir())
    assert shared == static and "rabbet_model_open" in shared
    assert [name for name in shared if not name.startswith("rabbet_") or f"{name}(" not in headers] == []
    assert "[librabbet.so.1]" in output_of("readelf", "-d", prefix / "lib/librabbet.so")


def test_nothing_of_the_tests_is_installed(prefix):
    assert [path.name for path in (prefix / "lib/rabbet").iterdir()] == ["rabbet-worker"]
    assert {path.name.split(".")[0] for path in prefix.rglob("*.so*")} == {"librabbet"}


def test_a_cmake_project_links_either_library(rabbet, prefix):
    output_of("cmake", "-S", USER, "-B", "user", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", "user")
    assert_runs(rabbet, "user/shared")
    assert_runs(rabbet, "user/static")
    assert "librabbet" not in output_of("readelf", "-d", "user/static")


def test_pkg_config_links_either_library(rabbet, prefix):
    def ask(*flags):
        return shlex.split(
            output_of("pkg-config", *flags, "rabbet", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"})
        )

    output_of("cc", USER / "user.c", "-o", "shared", *ask("--cflags", "--libs"))
    assert_runs(rabbet, "./shared", LD_LIBRARY_PATH=str(prefix / "lib"))
    flags = [flag.replace("-lrabbet", "-l:librabbet.a") for flag in ask("--cflags", "--libs", "--static")]
    output_of("cc", USER / "user.c", "-o", "static", *flags)
    assert_runs(rabbet, "./static", RABBET_WORKER=ask("--variable=worker")[0])


@pytest.mark.parametrize("compiler", ["cc -std=c11 -x c", "c++ -std=c++11 -x c++"])
def test_each_header_compiles_alone(prefix, compiler):
    flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{prefix}/include", "-"]
    for header in (prefix / "include/rabbet").iterdir():
        output_of(*compiler.split(), *flags, input=f"#include <rabbet/{header.name}>\n")


def test_the_manual_and_the_completion_know_the_commands_and_flags(prefix):
    manual = (prefix / "share/man/man1/rabbet.1").read_text()
    assert ".SS verify" in manual and ".TP\n.B \\-\\-save\\-repro DIR\n" in manual and ".B \\-\\-json \n" in manual
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _rabbet; echo "${COMPREPLY[@]}"'
    line = ("bash", "-c", script, prefix / "share/bash-completion/completions/rabbet", prefix / "bin/rabbet")
    assert output_of(*line, "ver") == "verify\n" and output_of(*line, "verify", "m", "--loc") == "--locate\n"


def test_the_folder_to_ship_runs_after_a_move_with_no_environment(rabbet, tmp_path):
    runtimes = ["onnxruntime", "litert", "openvino"] if FULL else []
    output_of(ROOT / "tools/dist.sh", BUILD, "first", *runtimes)
    folder = Path("first").rename("moved here").resolve()
    shipped = Command(tmp_path, folder / "bin/rabbet")
    shipped.environment = {}
    for backend in runtimes or ["onnxruntime"]:
        if backend == "litert":
            model = models.write("model.tflite", serialise(increment().ports("x", "y")))
            assert shipped.outputs(model, "--input", "[1]", "--cache-dir", "cache")["y"] == 2
        else:
            line = (models.linear(), *X_INPUT, "--backend", backend, "--cache-dir", "cache")
            assert (shipped.outputs(*line)["y"] == Y).all() and shipped.json("verify", *line)["passed"]
    for program in ("bin/rabbet", "lib/rabbet/rabbet-worker", "lib/librabbet.so"):
        outside = {
            line.split(".")[0].strip()
            for line in output_of("ldd", folder / program).splitlines()
            if " => " in line and str(folder) not in line
        }
        assert outside <= {"libc", "libm", "libdl", "libpthread", "libgcc_s", "libstdc++"}
    assert not [path for path in folder.rglob("*") if path.is_symlink() and folder not in path.resolve().parents]
    assert {"rabbet", "onnxruntime", "libjansson4", "libsndfile1"} <= {
        path.name for path in (folder / "licenses").iterdir()
    }
    assert subprocess.run([ROOT / "tools/dist.sh", BUILD, folder], capture_output=True, check=False).returncode == 1
    shutil.rmtree(folder)


def test_a_build_names_the_packages_that_it_lacks(tmp_path):
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", "-DPTHREADPOOL=OFF"]
    ended = subprocess.run(
        command, env={**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path)}, capture_output=True, text=True
    )
    assert re.search(r"sudo apt-get install libexpat1-dev libjansson-dev .* libpthreadpool-dev\n", ended.stderr)
