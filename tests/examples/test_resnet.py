"""The example that builds ResNet-18, against timm's own export."""

from cli.driver import BUILD, USAGE, Command, only_in_plain_full


@only_in_plain_full
def test_it_matches_the_export(tmp_path):
    from bench.graphs import build_resnet

    assert build_resnet(tmp_path) <= 1e-4


def test_wrong_arguments_are_explained(tmp_path):
    resnet = Command(tmp_path, BUILD / "examples/resnet")
    assert "usage:" in resnet.error(code=USAGE)
    assert "cannot read" in resnet.error(tmp_path / "absent", "image", "logits")
