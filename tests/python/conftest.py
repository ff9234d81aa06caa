"""The package under test is that of the build. Each test works in a scratch folder, and all share a scratch cache."""

import os
import sys

import pytest
from cli.driver import BUILD

sys.path.insert(0, str(BUILD / "python"))


class Unbuilt(pytest.Module):
    """Stands in for a file that could not be imported."""

    def collect(self):
        reason = "the sanitized build has no Python package, since the interpreter is not sanitized"
        yield pytest.Function.from_parent(self, name="every_test", callobj=lambda: pytest.skip(reason))


def pytest_pycollect_makemodule(module_path, parent):
    return Unbuilt.from_parent(parent, path=module_path) if os.environ.get("RABBET_SANITIZE") else None


@pytest.fixture(autouse=True)
def scratch(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RABBET_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
