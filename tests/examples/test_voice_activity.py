"""The streaming example gives the probabilities of the silero-vad package."""

import os
import subprocess
import wave
from importlib.metadata import distribution

import numpy as np
import pytest
from cli.driver import BUILD, FULL, Command

MODEL = str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def write_speech(rate, channels=1):
    """Writes speech.wav, a sentence between two silences, and returns its samples."""
    subprocess.run(["espeak-ng", "-w", "spoken.wav", "The quick brown fox jumps over the lazy dog."], check=True)
    with wave.open("spoken.wav") as source:
        spoken = np.frombuffer(source.readframes(source.getnframes()), np.int16)
        resampled = np.interp(np.arange(0, len(spoken), source.getframerate() / rate), np.arange(len(spoken)), spoken)
    samples = np.pad(resampled, rate).astype(np.int16)
    with wave.open("speech.wav", "wb") as sink:
        sink.setparams((channels, 2, rate, 0, "NONE", ""))
        sink.writeframes(samples.repeat(channels).tobytes())
    return samples.astype(np.float32) / 32768


def by_hand(samples, rate):
    import onnxruntime

    session = onnxruntime.InferenceSession(MODEL)
    frame, overlap = 512 * rate // 16000, 64 * rate // 16000
    padded = np.pad(samples, (overlap, -len(samples) % frame))
    state = np.zeros((2, 1, 128), np.float32)
    for start in range(0, len(samples), frame):
        window = padded[None, start : start + overlap + frame]
        chance, state = session.run(None, {"input": window, "state": state, "sr": np.array(rate)})
        yield chance.item()


def by_the_package(samples, rate):
    if not FULL:
        pytest.skip("the package needs PyTorch, so this runs under ./dev test --full")
    import torch
    from silero_vad import load_silero_vad

    return load_silero_vad(onnx=True).audio_forward(torch.from_numpy(samples)[None], rate)[0].tolist()


@pytest.fixture
def example(rabbet, tmp_path):
    return Command(tmp_path, BUILD / "examples/voice_activity")


@pytest.mark.parametrize("reference", [by_hand, by_the_package])
@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (8000, 2)])
def test_probabilities_match(example, reference, rate, channels):
    expected = list(reference(write_speech(rate, channels), rate))
    chances = [float(line.split()[2]) for line in example(MODEL, "speech.wav").out.splitlines()]
    np.testing.assert_allclose(chances, expected, atol=1e-5)
    assert max(chances[:20]) < 0.5 < max(chances), "the silence and the speech must be told apart"


def test_another_rate_is_refused(example):
    write_speech(44100)
    assert "44100 Hz" in example.error(MODEL, "speech.wav")
