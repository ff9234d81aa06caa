"""Fixtures for the tests that drive the command. Each test works in a scratch folder, with a scratch cache."""

from pathlib import Path

import pytest
from cli.driver import BACKENDS, Command


@pytest.fixture
def rabbet(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Command:
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path)


@pytest.fixture(params=BACKENDS)
def backend(request: pytest.FixtureRequest) -> str:
    return request.param
