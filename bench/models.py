"""The benchmarks' models, downloaded or exported once into build/models."""

import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import onnx
from onnx import TensorProto, helper

FOLDER = Path("build/models")


def cached(name: str, write: Callable[[Path], object]) -> Path:
    path = FOLDER / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(path.name + ".part")
        write(draft)
        draft.rename(path)
    return path


def download(repository: str, file: str) -> Path:
    def fetch(target: Path) -> None:
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        with urllib.request.urlopen(f"{hub}/{repository}/resolve/main/{file}") as source, target.open("wb") as sink:
            shutil.copyfileobj(source, sink)

    return cached(f"{repository}/{file}", fetch)


def resnet(name: str) -> Path:
    def export(target: Path) -> None:
        import timm
        import torch

        network = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
        image = torch.zeros(1, 3, 224, 224)
        torch.onnx.export(network, (image,), target, input_names=["image"], output_names=["logits"], dynamo=False)

    return cached(f"{name}.onnx", export)


def resnet_tflite() -> Path:
    def convert(target: Path) -> None:
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            python = f"{scratch}/bin/python"
            subprocess.run([sys.executable, "-m", "venv", scratch], check=True)
            subprocess.run([python, "-m", "pip", "install", "-qr", "requirements/convert.txt"], check=True)
            subprocess.run([python, "bench/convert_litert.py", target], check=True, stdout=sys.stderr)

    return cached("resnet18.tflite", convert)


def build_with_genai(source: str, target: Path, *options: str, precision: str = "int4") -> None:
    """`source` is a folder or a repository on the hub."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i" if Path(source).is_dir() else "-m"]
        command += [source, "-o", str(target), "-p", precision, "-e", "cpu", "-c", scratch]
        subprocess.run([*command, "--extra_options", "hf_token=false", *options], check=True, stdout=sys.stderr)


def smollm_repository(size: str) -> str:
    return f"HuggingFaceTB/SmolLM2-{size}-Instruct"


def smollm(precision: str = "int4") -> Path:
    return cached(
        f"smollm2-135m-{precision}",
        partial(build_with_genai, smollm_repository("135M"), precision=precision),
    )


def pruned_smollm(size: str, accuracy_level: int = 4) -> Path:
    """In int4, with logits for the last token alone, which is onnxruntime-genai's fastest export."""
    name = f"smollm2-{size.lower()}-int4-pruned" + ("" if accuracy_level == 4 else f"-level-{accuracy_level}")
    options = "prune_lm_head=true", f"accuracy_level={accuracy_level}"
    return cached(name, lambda target: build_with_genai(smollm_repository(size), target, *options))


def silero() -> Path:
    return Path(str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")))


def one_node() -> Path:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "one_node", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return cached("one_node.onnx", lambda target: onnx.save(model, target, format="protobuf"))


@dataclass(frozen=True)
class Workload:
    name: str
    path: Callable[[], Path]
    # The output, then the inputs, as the driver reads them.
    tensors: tuple[str, ...]


def minilm(name: str, file: str, tokens: int) -> Workload:
    inputs = (f"{port}:i:1x{tokens}" for port in ("input_ids", "attention_mask", "token_type_ids"))
    return Workload(name, partial(download, "Xenova/all-MiniLM-L6-v2", file), ("last_hidden_state", *inputs))


MODELS = [
    minilm("MiniLM-L6", "onnx/model.onnx", 128),
    minilm("MiniLM-L6 int8", "onnx/model_quantized.onnx", 128),
    Workload("ResNet-18", partial(resnet, "resnet18"), ("logits", "image:f:1x3x224x224")),
    Workload("ResNet-50", partial(resnet, "resnet50"), ("logits", "image:f:1x3x224x224")),
    Workload(
        "Whisper-tiny encoder",
        partial(download, "Xenova/whisper-tiny", "onnx/encoder_model.onnx"),
        ("last_hidden_state", "input_features:f:1x80x3000"),
    ),
]
TFLITE_MODELS = [Workload("ResNet-18", resnet_tflite, ("output_0:f:1x1000", "args_0:f:1x3x224x224"))]
SHORT_INPUTS = [
    minilm("MiniLM-L6, 16 tokens", "onnx/model.onnx", 16),
    minilm("MiniLM-L6 int8, 16 tokens", "onnx/model_quantized.onnx", 16),
]
ONE_NODE = [Workload("output bound", one_node, ("y:f:4", "x:f:4")), Workload("output owned", one_node, ("y", "x:f:4"))]
SILERO = Workload("Silero VAD", silero, ("output:f:1x1", "input:f:1x576", "sr:i16000:", "state:f0:2x1x128:stateN"))
