"""A real decoder, exported by onnxruntime-genai's builder, against PEFT itself."""

import subprocess
import sys

import numpy as np
from cli.driver import only_in_plain_full

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@only_in_plain_full
def test_smollm_matches_peft(rabbet, tmp_path):
    import peft
    import torch
    import transformers

    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-m", SMOLLM, "-o", "smollm", "-p", "fp32"]
    subprocess.run([*builder, "-e", "cpu", "-c", "hub", "--extra_options", "hf_token=false"], check=True)
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32, cache_dir="hub")
    ids = torch.randint(49152, (1, 16))
    base = network(ids).logits.detach().numpy()
    settings = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(network, settings).eval()
    adapted.save_pretrained("adapter")
    expected = adapted(ids).logits.detach().numpy()
    assert np.linalg.norm(base - expected) > 0.05 * np.linalg.norm(expected)
    for flags in ("--backend", "onnxruntime"), ("--backend", "openvino"), ("--merge-lora",):
        logits = rabbet.outputs("smollm/model.onnx", "--input", ids.tolist(), "--lora", "adapter", *flags)["logits"]
        assert np.linalg.norm(logits - expected) < 1e-4 * np.linalg.norm(expected), flags
