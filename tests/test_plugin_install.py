"""`ws-ckpt plugin install` and `uninstall`, against the real hosts and the packages in dist/."""

import re

import pytest

from doors import COMMANDS, DIST, Cli
from hosts import hermes as hermes_releases
from hosts.gateway import Gateway
from hosts.hermes import Hermes
from hosts.model import call
from hosts.releases import NEWEST, OLDEST


class Installer:
    """The native command, in a host's environment."""

    def __init__(self, host, name):
        self.cli, self.env, self.name = Cli(COMMANDS["native"], host.home), host.env, name

    def __call__(self, action, *flags):
        return self.cli("plugin", action, "-r", self.name, *flags, env=self.env)

    def error(self, *flags):
        return self.cli.error("plugin", "install", "-r", self.name, *flags, env=self.env)

    def snapshots(self, folder):
        return self.cli.json("list", "-w", folder, env=self.env)


def test_hermes_from_pip(tmp_path, model):
    hermes = Hermes(hermes_releases.OLDEST, tmp_path, model)
    plugin = Installer(hermes, "hermes")
    hermes.configure("plugins:\n  enabled:\n  - other  # mine\n  disabled: [ws-ckpt]\n")
    before = hermes.config_file.read_text().replace("[ws-ckpt]", "[]")
    for _ in range(2):
        assert "home directory" not in plugin("install")
        assert hermes.config_file.read_text() == before.replace("# mine\n", "# mine\n  - ws-ckpt\n")
    assert not (hermes.state / "plugins").exists()
    hermes.turn("Write", call("write_file", path="a", content="1"))
    for _ in range(2):
        plugin("uninstall")
        assert hermes.config_file.read_text() == before
    assert len(plugin.snapshots(hermes.workspace)) == 2


def test_hermes_without_pip(tmp_path, model):
    hermes = Hermes(hermes_releases.NEWEST, tmp_path, model, pip=False)
    plugin, folder = Installer(hermes, "hermes"), hermes.home / "new: #place"
    for _ in range(2):
        assert "warning" not in plugin("install", "--from", DIST, "-w", "~/new: #place")
    hermes.turn("Write", call("write_file", path=str(folder / "a"), content="1"))
    plugin("uninstall")
    assert list((hermes.state / "plugins").iterdir()) == []
    assert len(plugin.snapshots(folder)) == 2


def test_a_refused_install_changes_nothing(tmp_path, model):
    hermes = Hermes(hermes_releases.NEWEST, tmp_path, model, pip=False)
    plugin, config = Installer(hermes, "hermes"), hermes.config_file.read_text()
    assert "home directory" in plugin.error("-w", hermes.home)["message"]
    assert plugin.error("--from", hermes.workspace)["code"] == "not_found"
    (hermes.state / ".managed").touch()
    assert "managed" in plugin.error()["message"]
    (hermes.state / ".managed").unlink()
    hermes.configure("plugins: [unclosed\n")
    assert "cannot parse" in plugin.error()["message"]
    assert hermes.config_file.read_text() == config + "plugins: [unclosed\n"
    assert not (hermes.state / "plugins").exists()


@pytest.mark.parametrize("version", [pytest.param(NEWEST, marks=pytest.mark.slow), OLDEST])
def test_openclaw(version, tmp_path, model):
    gateway = Gateway(version, tmp_path, model, {"tools": {"profile": "coding"}})
    plugin, folder = Installer(gateway, "openclaw"), tmp_path.resolve() / "project"
    commented = gateway.config_file.read_text().replace('"profile": "coding"', "profile: 'coding', // beside")
    gateway.config_file.write_text(f"// top\n{commented}\n")

    def comments():
        return re.findall(r"// (?:top|beside)", gateway.config_file.read_text())

    for _ in range(2):
        plugin("install", "-w", folder)
    assert len(comments()) == 2
    assert [path.name for path in (gateway.state / "extensions").glob("ws-ckpt*")] == ["ws-ckpt"]
    with gateway:
        turn = gateway.turn("Write", call("exec", command=f"touch {folder}/a"))
    assert "ws-ckpt-rollback" in turn.tools

    for _ in range(2):
        plugin("uninstall")
    assert len(comments()) == 2 and "ws-ckpt" not in gateway.config_file.read_text()
    assert not (gateway.state / "extensions/ws-ckpt").exists()
    assert plugin.snapshots(folder)[-1]["meta"]["message"] == "Write"
