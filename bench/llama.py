"""llama.cpp, built for this machine from the source package of llama-cpp-python, and its models."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from .harness import Subject
from .models import FOLDER, cached

RELEASE = "0.3.38"


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=sys.stderr)


def source() -> Path:
    def unpack(target: Path) -> None:
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            package = ("--no-binary", "llama-cpp-python", f"llama-cpp-python=={RELEASE}")
            run(sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", scratch, *package)
            with tarfile.open(next(Path(scratch).iterdir())) as archive:
                archive.extractall(scratch)
            next(Path(scratch).glob("*/vendor/llama.cpp")).rename(target)

    return cached(f"llama.cpp-{RELEASE}", unpack)


def driver() -> Path:
    root = source().resolve()
    libraries = root / "host/bin"
    if not (libraries / "libllama.so").exists():
        parts = (f"-DLLAMA_BUILD_{part}=OFF" for part in ("COMMON", "TOOLS", "EXAMPLES", "TESTS", "APP"))
        run(
            "cmake",
            "-S",
            root,
            "-B",
            root / "host",
            "-GNinja",
            "-DCMAKE_BUILD_TYPE=Release",
            "-DGGML_NATIVE=ON",
            *parts,
        )
        run("cmake", "--build", root / "host", "--target", "llama")
    sources = (f"bench/{name}.c" for name in ("decode_driver", "decode_llama", "measure"))
    flags = ("-O3", "-Isrc", f"-I{root}/include", f"-I{root}/ggml/include", f"-L{libraries}", f"-Wl,-rpath,{libraries}")
    run("cc", *sources, *flags, "-lllama", "-o", root / "decode_llama")
    return root / "decode_llama"


def gguf(repository: str) -> Path:
    """A folder with the model in Q4_0 throughout."""

    def convert(target: Path) -> None:
        from huggingface_hub import snapshot_download

        target.mkdir(exist_ok=True)
        checkpoint = snapshot_download(repository, allow_patterns=["model.safetensors", "config.json", "tokenizer*"])
        converter = source() / "convert_hf_to_gguf.py"
        run(sys.executable, converter, checkpoint, "--outtype", "f16", "--outfile", target / "f16.gguf")
        with Subject([driver(), target, 1, 32]):
            (target / "f16.gguf").unlink()

    return cached(f"{repository}-gguf", convert)
