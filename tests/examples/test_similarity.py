"""The example, on the small model that stands in for MiniLM."""

import re
from collections import Counter
from math import hypot

import pytest
from cli.driver import BUILD, ROOT, USAGE, Command

MODEL = ROOT / "examples/models"


@pytest.fixture
def similarity(tmp_path) -> Command:
    return Command(tmp_path, BUILD / "examples/similarity")


def test_the_first_open_compiles_and_the_second_hits_the_cache(similarity):
    opens = re.findall(r"^(\w+) open +[\d.]+ ms on \w+ \(cache (\w+)\)", similarity(MODEL).out, re.M)
    assert opens == [("first", "miss"), ("second", "hit")]


def test_each_pair_of_sentences_scores_the_cosine_of_its_word_counts(similarity):
    pairs = re.findall(r'([\d.]+)  "(.*)" and "(.*)"', similarity(MODEL).out)
    assert len(pairs) == 3
    for score, *sentences in pairs:
        one, other = (Counter(sentence.split()) for sentence in sentences)
        cosine = sum(one[word] * other[word] for word in one) / hypot(*one.values()) / hypot(*other.values())
        assert float(score) == pytest.approx(cosine, abs=1e-3)


def test_wrong_arguments_are_explained(similarity, tmp_path):
    assert "usage:" in similarity.error(code=USAGE)
    assert "absent.onnx': No such file" in similarity.error(tmp_path / "absent.onnx")
    assert "no tokenizer.json" in similarity.error(tmp_path)
