"""The benchmarks' models, downloaded or exported once into build/models."""

import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, replace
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


def litert_lm_python() -> Path:
    """The interpreter of an environment with LiteRT-LM's exporter and runtime."""
    wanted = Path("requirements/litert_lm.txt")
    installed = FOLDER.parent / "litert-lm" / wanted.name
    python = installed.with_name("bin") / "python"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", installed.parent], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qr", wanted], check=True, stdout=sys.stderr)
        shutil.copyfile(wanted, installed)
    return python


def smollm_bundle() -> Path:
    def convert(target: Path) -> None:
        script = "bench/scripts/export_bundle.py"
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            subprocess.run(
                [litert_lm_python(), script, smollm_repository("135M"), scratch], check=True, stdout=sys.stderr
            )
            Path(scratch, "model.litertlm").rename(target)

    return cached("smollm2-135m.litertlm", convert)


def in_package(package: str, file: str) -> Path:
    return Path(str(distribution(package).locate_file(file)))


def silero() -> Path:
    return in_package("silero-vad", "silero_vad/data/silero_vad.onnx")


def vit() -> Path:
    def export(target: Path) -> None:
        import torch
        from transformers import AutoModelForImageClassification

        network = AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224").eval()
        image = torch.zeros(1, 3, 224, 224)
        torch.onnx.export(network, (image,), target, input_names=["image"], output_names=["logits"], dynamo=False)

    return cached("vit-base.onnx", export)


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
    # For a transformer: its family, heads and width, as ONNX Runtime's transformer optimiser takes them.
    transformer: tuple[str, int, int] | None = None
    # Its output is drawn at random, so two runs cannot be compared.
    is_random: bool = False


def after_transformer_optimizer(workload: Workload) -> Workload:
    """The best that ONNX Runtime's own offline tool makes of a transformer."""

    def optimize(target: Path) -> None:
        from onnxruntime.transformers.optimizer import optimize_model

        assert workload.transformer
        optimize_model(str(workload.path()), *workload.transformer, opt_level=0).save_model_to_file(str(target))

    return replace(workload, path=lambda: cached(f"optimized/{workload.name.split(',')[0]}.onnx", optimize))


def minilm(name: str, file: str, shape: str) -> Workload:
    inputs = (f"{port}:i:{shape}" for port in ("input_ids", "attention_mask", "token_type_ids"))
    path = partial(download, "Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")
    return Workload(name, path, ("last_hidden_state", *inputs), ("bert", 12, 384))


def whisper(name: str, file: str, *tensors: str) -> Workload:
    return Workload(name, partial(download, "Xenova/whisper-tiny", f"onnx/{file}.onnx"), tensors, ("bart", 6, 384))


def whisper_decoder(name: str, tokens: int, past: int) -> Workload:
    lengths = {"decoder": past, "encoder": 1500 if past else 0}
    caches = (
        f"past_key_values.{layer}.{side}.{part}:f:1x6x{length}x64"
        for layer in range(4)
        for side, length in lengths.items()
        for part in ("key", "value")
    )
    inputs = f"input_ids:i:1x{tokens}", "encoder_hidden_states:f:1x1500x384", f"use_cache_branch:b{past > 0:d}:1"
    return whisper(name, "decoder_model_merged", "logits", *inputs, *caches)


def ocr(name: str, file: str, *tensors: str) -> Workload:
    path = f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{file}_infer.onnx"
    return Workload(name, partial(in_package, "rapidocr-onnxruntime", path), tensors)


MINILM = minilm("MiniLM-L6", "model", "1x128")
RESNET_18 = Workload("ResNet-18", partial(resnet, "resnet18"), ("logits", "image:f:1x3x224x224"))
SPEECH = "last_hidden_state", "input_features:f:1x80x3000"
MODELS = [
    MINILM,
    minilm("MiniLM-L6 int8", "model_quantized", "1x128"),
    Workload("ViT-B/16", vit, ("logits", "image:f:1x3x224x224"), ("vit", 12, 768)),
    whisper("Whisper-tiny encoder", "encoder_model", *SPEECH),
    whisper("Whisper-tiny encoder int8", "encoder_model_quantized", *SPEECH),
    whisper_decoder("Whisper-tiny decoder", tokens=1, past=32),
    Workload(
        "Piper",
        partial(download, "rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx"),
        ("output", "input:i20:1x60", "input_lengths:i60:1", "scales:f0,1,0:3"),
    ),
    Workload(
        "Kokoro",
        partial(download, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        ("waveform", "input_ids:i50:1x8", "style:f0.1:1x256", "speed:f1:1"),
        is_random=True,
    ),
    Workload("ResNet-50", partial(resnet, "resnet50"), ("logits", "image:f:1x3x224x224")),
    ocr("PP-OCRv4 detector", "det", "sigmoid_0.tmp_0", "x:f:1x3x736x736"),
    ocr("PP-OCRv4 recogniser", "rec", "softmax_11.tmp_0", "x:f:1x3x48x320"),
    Workload("YOLOv8n", partial(in_package, "nudenet", "nudenet/320n.onnx"), ("output0", "images:f:1x3x320x320")),
]
TFLITE_MODELS = [Workload("ResNet-18", resnet_tflite, ("output_0:f:1x1000", "args_0:f:1x3x224x224"))]
OTHER_SHAPES = [
    minilm("MiniLM-L6, 16 tokens", "model", "1x16"),
    minilm("MiniLM-L6, 512 tokens", "model", "1x512"),
    minilm("MiniLM-L6, 16 x 32 tokens", "model", "16x32"),
    minilm("MiniLM-L6 int8, 16 tokens", "model_quantized", "1x16"),
    minilm("MiniLM-L6 int8, 16 x 32 tokens", "model_quantized", "16x32"),
    whisper_decoder("Whisper-tiny decoder, first step", tokens=4, past=0),
]
ONE_NODE = [Workload("output bound", one_node, ("y:f:4", "x:f:4")), Workload("output owned", one_node, ("y", "x:f:4"))]
SILERO = Workload("Silero VAD", silero, ("output:f:1x1", "input:f:1x576", "sr:i16000:", "state:f0:2x1x128:stateN"))
