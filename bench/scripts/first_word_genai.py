"""Prints the first word of a reply with onnxruntime-genai, as its examples do: FOLDER THREADS PROMPT."""

import json
import sys

import onnxruntime_genai as genai

folder, threads, prompt = sys.argv[1:]
config = genai.Config(folder)
config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": int(threads)}}}}))
model = genai.Model(config)
tokenizer = genai.Tokenizer(model)
settings = genai.GeneratorParams(model)
settings.set_search_options(max_length=256)
generator = genai.Generator(model, settings)
text = tokenizer.apply_chat_template(json.dumps([{"role": "user", "content": prompt}]), add_generation_prompt=True)
generator.append_tokens(tokenizer.encode(text))
generator.generate_next_token()
print(tokenizer.create_stream().decode(generator.get_next_tokens()[0]), flush=True)
