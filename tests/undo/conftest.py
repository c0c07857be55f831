"""Every test here has a home directory of its own, and a git that reads nobody's settings."""

import os

import pytest
import ws_ckpt

from .repositories import make_repository

GIT_SETTINGS = {
    "user.name": "Test",
    "user.email": "test@example.invalid",
    "init.defaultBranch": "main",
    "protocol.file.allow": "always",
    # Background maintenance would change a repository at a moment that no test chose.
    "gc.auto": "0",
    "maintenance.auto": "false",
}


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    variables = {
        "HOME": folder,
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": 1,
        "GIT_CEILING_DIRECTORIES": tmp_path_factory.getbasetemp().resolve(),
        "GIT_EDITOR": "true",
        "GIT_CONFIG_COUNT": len(GIT_SETTINGS),
    }
    for number, (key, value) in enumerate(GIT_SETTINGS.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return folder


@pytest.fixture
def ws(workspace):
    with ws_ckpt.Workspace(workspace) as handle:
        yield handle


@pytest.fixture
def repository(workspace):
    """The workspace, as a repository with some history."""
    return make_repository(workspace)
