"""Images and sounds as inputs, WAV as an output, and --top."""

import json
import wave
from pathlib import Path

import numpy as np
import pytest
from cli import models
from cli.driver import USAGE, assert_same, shared_folder
from cli.models import write
from onnx import helper, numpy_helper
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), "u1")
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def image(pixels=PIXELS, path="image.png", **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def smooth(height, width):
    y, x = np.mgrid[:height, :width]
    return np.stack([127 + 120 * np.sin(x / (9 + c) + y / (17 - c)) for c in range(3)], -1).astype("u1")


def sound(samples, rate=16000, path="sound.wav"):
    with wave.open(path, "wb") as file:
        file.setparams((samples.shape[1] if samples.ndim > 1 else 1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * 32768).astype("<i2").tobytes())
    return path


def tone(hertz, rate, seconds=0.1):
    return 0.4 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)


def taken(rabbet, dtype, shape, *line):
    return rabbet.outputs(models.copy(dtype, shape), "--input", *line)["y"]


@pytest.mark.parametrize(
    ("dtype", "shape", "expected"),
    [
        ("f4", ["n", 3, "h", "w"], (PIXELS / 255).astype("f4").transpose(2, 0, 1)[None]),
        ("u1", [1, 6, 8, 3], PIXELS[None]),
        ("i1", [6, 8, 3], (PIXELS.astype(int) - 128).astype("i1")),
    ],
)
def test_an_image_is_laid_out_for_the_input(rabbet, dtype, shape, expected):
    assert_same(taken(rabbet, dtype, shape, image()), expected)


@pytest.mark.parametrize("scale", [1, 255])
def test_a_mean_and_a_std_may_be_for_bytes_or_for_fractions(rabbet, scale):
    flags = [f"--{name}={','.join(map(str, values * scale))}" for name, values in {"mean": MEAN, "std": STD}.items()]
    np.testing.assert_allclose(taken(rabbet, "f4", [6, 8, 3], image(), *flags), (PIXELS / 255 - MEAN) / STD, atol=1e-5)


def test_imagenets_preprocessing_is_the_usual_and_is_printed(rabbet):
    line = (image(smooth(300, 450)), "--preprocess", "imagenet")
    expected = Image.open("image.png").resize((384, 256), Image.BILINEAR).crop((80, 16, 304, 240))
    actual = taken(rabbet, "f4", [1, 3, 224, 224], *line)[0].transpose(1, 2, 0)
    np.testing.assert_allclose((actual * STD + MEAN) * 255, np.asarray(expected), atol=1.01)
    told = rabbet("run", "model.onnx", "--input", *line).err
    assert "450x300, resized to 384x256, cropped to 224x224; RGB in NCHW" in told
    assert "from 0 to 1, then (x - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]" in told


@pytest.mark.parametrize("size", [(36, 39), (1, 5), (900, 28)])
def test_resizing_is_pillows(rabbet, size):
    expected = Image.open(image(np.random.default_rng(1).integers(0, 256, (*size, 3), "u1"))).resize(
        (28, 28), Image.BILINEAR
    )
    np.testing.assert_allclose(taken(rabbet, "u1", [28, 28, 3], "image.png").astype(int), np.asarray(expected), atol=1)


@pytest.mark.parametrize(("name", "orientation"), [*(("photo.JPG", each) for each in range(1, 9)), ("photo.png", 6)])
def test_a_photograph_is_turned_upright(rabbet, name, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    image(smooth(24, 40), name, exif=exif, quality=100, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(name)))
    np.testing.assert_allclose(taken(rabbet, "u1", ["h", "w", 3], name).astype(int), expected, atol=3)


def test_what_is_transparent_is_put_on_white_unless_the_input_has_alpha(rabbet):
    pixels = np.random.default_rng(2).integers(0, 256, (6, 8, 4), "u1")
    white = Image.new("RGBA", (8, 6), "white")
    expected = np.asarray(Image.alpha_composite(white, Image.open(image(pixels))))[..., :3]
    np.testing.assert_allclose(taken(rabbet, "u1", [6, 8, 3], "image.png").astype(int), expected, atol=1)
    assert "8x6 on white" in rabbet("run", "model.onnx", "--input", "image.png").err
    assert_same(taken(rabbet, "u1", [6, 8, 4], "image.png"), pixels)


def test_imagenets_numbers_take_the_unit_of_those_that_are_given(rabbet):
    line = (image(smooth(64, 64)), "--preprocess", "imagenet")
    usual = taken(rabbet, "f4", [56, 56, 3], *line)
    np.testing.assert_allclose(
        taken(rabbet, "f4", [56, 56, 3], *line, "--mean=123.675,116.28,103.53"), usual, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["bmp", "gif", "ppm", "tiff", "webp"])
def test_other_kinds_of_image_are_refused_by_their_content(rabbet, kind):
    line = ("run", models.copy("u1", [6, 8, 3]), "--input", image(path="nameless", format=kind))
    assert "neither JPEG nor PNG" in rabbet.error(*line)


def test_a_real_model_reads_a_digit(rabbet):
    folder = shared_folder("tflite")
    labels = write("labels.txt", "zero one two three four five six seven eight nine".replace(" ", "\n"))
    line = ("run", folder / "trained_lstm.tflite", "--input", folder / "inputs/sample7.png", "--labels", labels)
    assert rabbet.json(*line)["top"][0]["label"] == "seven"


@pytest.mark.parametrize("name", ["image.bin", "image.webp", "cut.png", "sound.raw", "zeros.wav"])
def test_an_image_or_a_sound_is_never_raw_bytes(rabbet, name):
    png = Path(image()).read_bytes()
    content = {"image.bin": png, "cut.png": png[:60], "sound.raw": Path(sound(tone(440, 800))).read_bytes()}
    write(name, content.get(name, bytes(64)))
    assert "but the model takes uint8" in rabbet.error("run", models.copy("u1", ["n"]), "--input", name)


def test_a_damaged_image_is_named_as_such(rabbet):
    write("cut.png", Path(image()).read_bytes()[:60])
    assert "cut.png: the image is damaged" in rabbet.error("run", models.copy("u1", [6, 8, 3]), "--input", "cut.png")


@pytest.mark.parametrize(
    ("dtype", "shape", "value", "words"),
    [
        ("i8", ["batch", "length"], "image.png", "tokens"),
        ("i8", ["batch", "length"], "sound.wav", "tokens"),
        ("i8", ["batch", "length"], "a sentence", "tokens"),
        ("f4", [1, 80, 3000], "sound.wav", "spectrogram"),
        ("f4", ["frames", 80], "sound.wav", "spectrogram"),
        ("f4", ["batch", 768], "image.png", "features"),
        ("f4", [1, 8, 16, 16], "image.png", "no grey, RGB or RGBA image"),
    ],
)
def test_a_model_that_needs_something_else_says_what(rabbet, dtype, shape, value, words):
    image()
    sound(tone(440, 16000))
    assert words in rabbet.error("run", models.copies({"input_ids": (dtype, shape)}), "--input", value)


def test_an_inputs_name_tells_of_features_only_by_whole_words(rabbet):
    model = models.copies({"input_features": ("f4", [1, 80, 3000])})
    assert "features" in rabbet.error("run", model, "--input", image())
    model = models.copies({"melody": ("f4", ["batch", "channels", "time"])})
    assert rabbet.json("run", model, "--input", sound(tone(440, 16000)))["outputs"][0]["shape"] == [1, 1, 1600]


def test_preprocessing_that_nothing_uses_is_refused(rabbet):
    assert "no input is an image" in rabbet.error("run", models.copy("f4", [1]), "--input", "[1]", "--mean", 1)
    assert "not 0" in rabbet.error("run", "model.onnx", "--std", "1,0", code=USAGE)


def test_a_sound_is_mixed_padded_or_kept_in_stereo(rabbet):
    stereo = np.stack([tone(440, 16000), tone(1000, 16000)], -1)
    np.testing.assert_allclose(taken(rabbet, "f4", ["batch", "n"], sound(stereo))[0], stereo.mean(1), atol=1e-4)
    padded = taken(rabbet, "f4", [1, 2, 2000], "sound.wav")[0].T
    np.testing.assert_allclose(padded, np.pad(stereo, [(0, 400), (0, 0)]), atol=1e-4)
    assert_same(taken(rabbet, "i2", ["n", 2], "sound.wav"), np.rint(stereo * 32768).astype("i2"))


@pytest.mark.parametrize("rate", [8000, 44100])
def test_resampling_keeps_what_the_new_rate_can_hold_and_drops_the_rest(rabbet, rate):
    samples = tone(1000, rate) + (tone(12000, rate) if rate > 24000 else 0)
    actual = taken(rabbet, "f4", ["n"], sound(samples, rate), "--sample-rate", 16000)
    np.testing.assert_allclose(actual[50:-50], tone(1000, 16000)[50:-50], atol=1e-3)


def test_an_output_is_written_as_wav_at_the_inputs_rate(rabbet):
    rabbet("run", models.copy("f4", [1, "n"]), "--input", sound(tone(440, 22050), 22050), "--output-wav", "out.wav")
    with wave.open("out.wav") as file:
        assert file.getframerate() == 22050
        np.testing.assert_allclose(np.frombuffer(file.readframes(9999), "<i2") / 32768, tone(440, 22050), atol=1e-4)
    assert "--sample-rate" in rabbet.error("run", "model.onnx", "--random", "--output-wav", "out.wav")


@pytest.mark.parametrize(
    "labels",
    [
        "cat\ndog\nb\u00efrd",
        "cat \ndog\t\nb\u00efrd  \n  \n",
        "\ufeffcat\r\ndog\r\nb\u00efrd\r\n\r\n",
        "cat\rdog\rb\u00efrd\r",
        json.dumps(["cat", "dog", "b\u00efrd"]),
        json.dumps({"id2label": {"2": "b\u00efrd", "0": "cat", "1": "dog"}}),
    ],
)
def test_the_top_classes_have_their_labels_and_probabilities(rabbet, labels):
    line = ("--input", "[[2,-1,3]]", "--top", 2, "--labels", write("labels", labels))
    top = rabbet.json("run", models.copy("f4", [1, 3]), *line)["top"]
    assert [(row["index"], row["label"], row["score"]) for row in top] == [(2, "b\u00efrd", 3), (0, "cat", 2)]
    assert top[0]["probability"] == pytest.approx(np.exp(3) / np.exp([2, -1, 3]).sum())


def test_labels_that_would_be_off_by_one_are_refused(rabbet):
    line = ("--input", "[0.1,0.9]", "--labels", write("labels", "background\ncat\ndog\n"))
    assert "has 3 labels, but the output has 2 classes" in rabbet.error("run", models.copy("f4", [2]), *line)
    assert rabbet.json("run", "model.onnx", *line[:2], "--top", 9)["top"][0]["probability"] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("dtype", "scores", "probability"),
    [("f4", [[0.5, 0.75, 0.25]], 0.75), ("f4", [[0.25]], 0.25), ("f4", [[-4]], None), ("u1", [[150, 100]], None)],
)
def test_no_probability_is_invented(rabbet, dtype, scores, probability):
    report = rabbet.json("run", models.copy(dtype, [1, "n"]), "--input", json.dumps(scores), "--top", 1)
    assert (report["top"][0]["probability"], report["softmax"]) == (probability, False)


def test_a_map_of_scores_and_labels_without_numbers_are_refused(rabbet):
    assert "no list of scores" in rabbet.error("run", models.copy("f4", [1, 2, 3, 4]), "--random", "--top", 1)
    labels = write("labels", json.dumps({"cat": 0, "dog": 1}))
    assert "no name for class 0" in rabbet.error("run", models.copy("f4", [2]), "--random", "--labels", labels)


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("labels", '["cat", "dog",]', 1),
        ("labels", "['cat', 'dog']", 1),
        ("labels", '{"0": "cat",\n "1": "dog"', 2),
        ("labels", "{0: 'cat',\n 1: 'dog'}", 1),
        ("labels.JSON", '"cat",\n"dog"]', 1),
    ],
)
@pytest.mark.parametrize("classes", [1, 2])
def test_labels_in_broken_json_are_refused_with_the_line(rabbet, name, text, line, classes):
    message = rabbet.error("run", models.copy("f4", [classes]), "--random", "--labels", write(name, text))
    assert f"it is not valid JSON: line {line}" in message


@pytest.mark.parametrize("first", ["[PAD]", "{noise}", "[0] tench, Tinca tinca"])
def test_a_first_label_may_start_with_a_bracket(rabbet, first):
    line = ("--input", "[2,1]", "--labels", write("labels", f"{first}\nb\n"))
    assert [row["label"] for row in rabbet.json("run", models.copy("f4", [2]), *line)["top"]] == [first, "b"]


def scorer(dtype: str, input_shape: list[int], output_shape: list[int], name: str = "x"):
    """Its scores count up from 0, whatever the input is."""
    scores = numpy_helper.from_array(np.arange(np.prod(output_shape), dtype="f4").reshape(output_shape), "scores")
    ports = [models.port(name, dtype, input_shape)], [models.port("y", "f4", output_shape)]
    return models.save([helper.make_node("Identity", ["scores"], ["y"])], *ports, [scores])


@pytest.mark.parametrize("shape", [[1, 84, 2100], [1, 2100, 85], [100, 6], [3, 6], [2100, 1]])
@pytest.mark.parametrize("labels", [[], ["--labels", "labels"]])
def test_a_detectors_boxes_are_not_taken_for_classes(rabbet, shape, labels):
    write("labels", "thing\n" * 80)
    message = rabbet.error("run", scorer("f4", [1, 3, 32, 32], shape), "--random", "--top", 1, *labels)
    assert f"it is float32 {shape}, which is no list of scores" in message


@pytest.mark.parametrize(
    "model",
    [
        ("f4", [2, 3, 8, 8], [2, 10]),
        ("f4", [2, 3, 8, 8], [2, 10, 1, 1]),
        ("f4", [7, 2, 8], [2, 10]),
        ("i8", [2, 7], [2, 7, 10]),
        ("f4", [1, 7, 8], [1, 7, 10], "inputs_embeds"),
    ],
)
def test_of_a_batch_or_a_sequence_of_tokens_the_last_row_is_ranked(rabbet, model):
    (best,) = rabbet.json("run", scorer(*model), "--random", "--top", 1)["top"]
    assert (best["index"], best["score"]) == (9, np.prod(model[2]) - 1)


def test_labels_show_that_an_axis_is_classes(rabbet):
    line = (scorer("f4", [1, 80], [1, 5, 2]), "--random", "--labels", write("labels", "silence\nspeech"))
    assert [(row["label"], row["score"]) for row in rabbet.json("run", *line)["top"]] == [("speech", 9), ("silence", 8)]
