"""Exports the tiny decoders in this folder, each with the logits that transformers gives. See ORIGIN.md."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

HERE = Path(__file__).parent
TOKENS = 12
VOCABULARY = 53


def llama():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "max_position_embeddings": 64}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(vocab_size=VOCABULARY, initializer_range=0.3, **sizes, **heads)
    return transformers.LlamaForCausalLM(config)


def t5():
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
    return transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    )


def optimum(task):
    return lambda source, target: ["optimum.exporters.onnx", "--task", task, "-m", source, target]


def builder(source, target):
    flags = ["-p", "fp32", "-e", "cpu", "-c", target, "--extra_options", "hf_token=false"]
    return ["onnxruntime_genai.models.builder", "-i", source, "-o", target, *flags]


EXPORTS = {
    "optimum-llama": (llama, optimum("text-generation-with-past"), ["model.onnx"]),
    "optimum-t5": (t5, optimum("text2text-generation-with-past"), ["decoder_model_merged.onnx"]),
    "genai-llama": (llama, builder, ["model.onnx", "model.onnx.data", "genai_config.json"]),
}


def reference(network):
    ids = torch.randint(VOCABULARY, (1, TOKENS))
    if not network.config.is_encoder_decoder:
        return {"input_ids": ids, "logits": network(ids).logits}
    result = network(torch.randint(VOCABULARY, (1, 5)), decoder_input_ids=ids)
    encoder = {
        "encoder_hidden_states": result.encoder_last_hidden_state,
        "encoder_attention_mask": torch.ones(1, 5).long(),
    }
    return {"input_ids": ids, "logits": result.logits, **encoder}


def export(name):
    make, command, files = EXPORTS[name]
    torch.manual_seed(0)
    network = make().eval()
    (HERE / name).mkdir(exist_ok=True)
    for key, value in reference(network).items():
        np.save(HERE / name / key, value.detach().numpy())
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as target:
        network.save_pretrained(source)
        # The builder insists on a tokenizer.
        words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
        transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(source)
        subprocess.run([sys.executable, "-m", *command(source, target)], check=True)
        for file in files:
            shutil.copy(Path(target) / file, HERE / name)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        export(argument)
