"""`ws-ckpt doctor` on the real hosts: each fault is named, and the command that it gives mends it."""

import json
import os
import subprocess

import pytest

from doors import COMMANDS, DIST, Cli
from hosts import hermes as hermes_releases
from hosts.gateway import Gateway
from hosts.hermes import Hermes
from hosts.model import call
from hosts.releases import NEWEST, OLDEST


class Doctor:
    def __init__(self, host, name):
        self.cli, self.name, self.home = Cli(COMMANDS["native"], host.home), name, host.home
        self.env = host.env | {"PATH": f"{COMMANDS['native'].parent}{os.pathsep}{host.env['PATH']}"}

    def report(self):
        done = self.cli.run("doctor", "-r", self.name, "--format", "json", env=self.env)
        report = json.loads(done.stdout)
        assert (done.returncode == 0) == report["ok"]
        return report["hosts"][0]

    def faults(self):
        return [finding for finding in self.report()["findings"] if finding["level"] == "fault"]

    def mend(self, *mentions):
        """Expects one fault for each mention, and none once their commands have run."""
        faults = self.faults()
        assert len(faults) == len(mentions), faults
        for fault, mention in zip(faults, mentions, strict=True):
            assert mention in fault["message"]
            subprocess.run(["sh", "-c", fault["mend"]], cwd=self.home, env=self.env, check=True, capture_output=True)
        assert self.faults() == []


def test_a_machine_with_no_host(tmp_path):
    error = Cli(COMMANDS["native"], tmp_path).error("doctor", env={"HOME": str(tmp_path), "PATH": str(tmp_path)})
    assert error["code"] == "not_found" and "HERMES_HOME" in error["message"]


def test_hermes(tmp_path, model):
    hermes = Hermes(hermes_releases.NEWEST, tmp_path, model, pip=False)
    doctor = Doctor(hermes, "hermes")
    assert doctor.faults()[0]["mend"] == "ws-ckpt plugin install -r hermes"
    doctor.cli("plugin", "install", "-r", "hermes", "--from", DIST, env=doctor.env)
    assert doctor.faults() == [] and doctor.report()["last_saved_at"] is None
    hermes.turn("Write", call("write_file", path="a", content="1"))
    assert (
        doctor.report()["last_saved_at"]
        == doctor.cli.json("list", "-w", hermes.workspace, env=doctor.env)[-1]["meta"]["created_at"]
    )

    hermes.turn("Stop saving", call("ws-ckpt-config", action="update", key="autoCheckpoint", value="false"))
    hermes.command("tools", "disable", "ws-ckpt")
    hermes.command("config", "set", "terminal.backend", "ssh")
    assert "$ ws-ckpt plugin resume -r hermes" in doctor.cli.run("doctor", "-r", "hermes", env=doctor.env).stdout
    doctor.mend("platform cli", "ssh backend", "autoCheckpoint is off")

    doctor.cli("config", "-w", hermes.workspace, "--max-store-size", "1KiB", env=doctor.env)
    assert "ws-ckpt-rollback" in hermes.turn("Write more", call("write_file", path="b", content="1")).tools
    doctor.cli("config", "-w", hermes.workspace, "--max-store-size", "1GiB", env=doctor.env)
    doctor.mend("snapshot failed")

    hermes.configure("plugins: [unclosed\n")
    assert "cannot parse" in doctor.faults()[0]["message"]


@pytest.mark.parametrize("version", [NEWEST, pytest.param(OLDEST, marks=pytest.mark.slow)])
def test_openclaw(version, tmp_path, model):
    gateway = Gateway(version, tmp_path, model)
    doctor = Doctor(gateway, "openclaw")
    assert "not installed" in doctor.faults()[0]["message"]
    gateway.install_plugin()
    assert doctor.faults() == []
    entry = {"enabled": False, "config": {"followAgent": False}}
    gateway.configure({"tools": {"profile": "coding"}, "plugins": {"entries": {"ws-ckpt": entry}}})
    doctor.mend("switched off", "tools.profile", "followAgent is off")
    with gateway:
        assert "ws-ckpt-rollback" in gateway.turn("Write", call("write", path="a", content="1")).tools
    assert doctor.report()["last_saved_at"]

    (gateway.state / "tools.json5").write_text("{deny: ['WS-CKPT*'], // mine\n exec: {host: 'node'}}")
    gateway.configure({"tools": {"$include": "./tools.json5"}})
    manifest = gateway.state / "extensions/ws-ckpt/package.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": "0.0.1"}))
    assert [fault["check"] for fault in doctor.faults()] == ["installed", "tools", "settings"]
