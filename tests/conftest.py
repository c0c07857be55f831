"""Fixtures for every test. No test touches the stores or settings of whoever runs it."""

import os

import pytest

from doors import COMMANDS, Cli
from hosts.model import Model


@pytest.fixture(scope="session", autouse=True)
def session_store_home(tmp_path_factory):
    """Covers fixtures that outlive one test."""
    os.environ["WS_CKPT_HOME"] = str(tmp_path_factory.mktemp("ws-ckpt-home"))


@pytest.fixture(autouse=True)
def store_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("ws-ckpt-home")
    monkeypatch.setenv("WS_CKPT_HOME", str(home))
    return home


@pytest.fixture(scope="module")
def model():
    with Model() as model:
        yield model


@pytest.fixture
def workspace(tmp_path):
    """An empty folder, by its canonical path."""
    folder = tmp_path.resolve() / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
def cli(workspace):
    """The native command, run in `workspace`."""
    return Cli(COMMANDS["native"], workspace)


@pytest.fixture(params=COMMANDS)
def any_cli(request, workspace):
    """The native, pip and npm commands in turn."""
    return Cli(COMMANDS[request.param], workspace)
