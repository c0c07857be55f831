"""Installs what `make dist` built, away from the checkout and with no Rust on PATH."""

import json
import os
import subprocess
import sys

import pytest

from doors import DIST, ROOT
from hosts import hermes, releases
from hosts.gateway import Gateway
from hosts.model import Model, call
from installs import (
    VERSION,
    check_command,
    check_main_job,
    check_npm_package,
    check_python_packages,
    new_npm_project,
    new_venv,
    run,
    without_rust,
)
from programs import program
from trees import files_in

ADAPTER = "share/anolisa/adapters/ws-ckpt"


@pytest.fixture(autouse=True)
def no_rust(monkeypatch):
    monkeypatch.setenv("PATH", without_rust(os.environ["PATH"]))


def make(*args, **env):
    run("make", "--assume-old=build/.dist", *args, cwd=ROOT, env=os.environ | env)


def make_addon_foreign(package):
    """Leaves the package with an addon for another platform only, and gives what it should then say."""
    [addon] = package.rglob("ws-ckpt.*.node")
    addon.rename(addon.with_name("ws-ckpt.plan9-mips.node"))
    return f"has no addon for {addon.name.split('.')[1]}; it has plan9-mips"


def test_dist_holds_four_packages_of_one_version():
    names = sorted(file.name.partition(f"-{VERSION}")[0] for file in DIST.iterdir())
    assert names == ["ws-ckpt", "ws-ckpt-openclaw", "ws_ckpt", "ws_ckpt_hermes"]


def test_pip_installs_the_wheels(tmp_path):
    check_python_packages(new_venv(tmp_path, "--no-index", *DIST.glob("*.whl")))


def test_npm_installs_the_tarball(tmp_path):
    check_npm_package(new_npm_project(tmp_path, "--offline", "--ignore-scripts", DIST / f"ws-ckpt-{VERSION}.tgz"))


def test_the_npm_package_says_when_it_has_no_addon_for_the_platform(tmp_path):
    project = new_npm_project(tmp_path, "--offline", DIST / f"ws-ckpt-{VERSION}.tgz")
    complaint = make_addon_foreign(project)
    done = subprocess.run([project / "node_modules/.bin/ws-ckpt", "list"], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert complaint in done.stderr


@pytest.mark.parametrize("prefix", [None, "/opt/my tools"])
def test_make_installs_and_uninstalls_for_the_system(tmp_path, prefix):
    settings = [f"DESTDIR={tmp_path}", *([f"PREFIX={prefix}"] if prefix else [])]
    root = tmp_path / (prefix or "/usr").lstrip("/")
    for _ in range(2):
        make("install", "install-plugins", *settings)
    check_command(root / "bin/ws-ckpt")
    assert (root / "lib/openclaw/extensions/ws-ckpt/openclaw.plugin.json").is_file()
    assert (root / "lib/hermes/plugins/ws-ckpt/plugin.yaml").is_file()
    assert [file for file in files_in(tmp_path) if file.stat().st_mode & 0o026 != 0o004] == []

    make("uninstall", *settings)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == []


@pytest.fixture(scope="module")
def rpm_root(tmp_path_factory):
    """The RPM's /usr, unpacked."""
    folder = tmp_path_factory.mktemp("rpm")
    [rpm] = run(ROOT / "packaging/build-rpm.sh", folder).split()
    assert run("rpm", "--dbpath", folder / "db", "-qp", "--qf", "%{NAME} %{VERSION}", rpm) == f"ws-ckpt {VERSION}"
    run("bash", "-o", "pipefail", "-c", 'rpm2archive - < "$0" | tar -xz', rpm, cwd=folder)
    return folder / "usr"


def test_the_rpm_holds_the_command_the_plugins_and_the_adapter(rpm_root):
    check_command(rpm_root / "bin/ws-ckpt")
    assert list((rpm_root / "lib/openclaw/extensions/ws-ckpt").rglob("*.node"))
    assert list((rpm_root / "lib/hermes/plugins/ws-ckpt").rglob("*.so"))
    manifest = json.loads((rpm_root / ADAPTER / "adapter-manifest.json").read_text())
    assert [manifest[key] for key in ["schemaVersion", "component", "version"]] == ["1", "ws-ckpt", VERSION]
    for host in ["openclaw", "hermes"]:
        target = manifest["targets"][host]
        assert target["capabilities"]["plugins"] == ["ws-ckpt"]
        assert list(target["actions"]) == ["detect", "install", "uninstall"]
        assert all(os.access(rpm_root / ADAPTER / script, os.X_OK) for script in target["actions"].values())


@pytest.fixture
def model():
    with Model() as running:
        yield running


def check_tools(turn):
    """`turn` plays one turn on a host."""
    check_main_job(
        lambda folder: turn("Save it", call("ws-ckpt-checkpoint", id="before", workspace=str(folder))),
        lambda folder: turn("Put it back", call("ws-ckpt-rollback", target="before", workspace=str(folder))),
    )


def adapter(rpm_root, host_name, host):
    """Runs one of the manifest's actions in the host's environment, and gives its exit code."""
    host.env["PATH"] = f"{rpm_root / 'bin'}{os.pathsep}{without_rust(host.env['PATH'])}"
    actions = json.loads((rpm_root / ADAPTER / "adapter-manifest.json").read_text())["targets"][host_name]["actions"]
    return lambda name: subprocess.call([rpm_root / ADAPTER / actions[name]], env=host.env, stdin=subprocess.DEVNULL)


@pytest.mark.slow
def test_the_rpm_sets_up_openclaw(rpm_root, tmp_path, model):
    gateway = Gateway(releases.NEWEST, tmp_path, model)
    action = adapter(rpm_root, "openclaw", gateway)
    assert (action("install"), action("detect")) == (0, 0)
    with gateway:
        check_tools(gateway.turn)
    assert (action("uninstall"), action("detect")) == (0, 1)


def test_the_rpm_sets_up_hermes(rpm_root, tmp_path, model):
    host = hermes.Hermes(hermes.NEWEST, tmp_path, model, pip=False)
    action = adapter(rpm_root, "hermes", host)
    assert (action("install"), action("detect")) == (0, 0)
    check_tools(host.turn)
    assert (action("uninstall"), action("detect")) == (0, 1)


@pytest.mark.parametrize("pip", [False, True])
def test_the_rpm_detects_the_plugin_in_the_oldest_hermes(rpm_root, tmp_path, model, pip):
    action = adapter(rpm_root, "hermes", hermes.Hermes(hermes.OLDEST, tmp_path, model, pip=pip))
    assert [action(name) for name in ["detect", "install", "detect"]] == [1, 0, 0]


@pytest.mark.slow
def test_hosts_load_what_make_installs_for_one_user(tmp_path, model):
    gateway = Gateway(releases.LAST_JSONL, tmp_path, model)
    host = hermes.Hermes(hermes.NEWEST, tmp_path, model, pip=False)
    host.configure("plugins: {enabled: [ws-ckpt]}\n")
    user = {"HOME": str(tmp_path), "PYTHON": sys.executable, "OPENCLAW_STATE_DIR": "", "HERMES_HOME": ""}
    make("install", "install-plugins", "MODE=user", **user)
    check_command(tmp_path / ".local/bin/ws-ckpt")
    check_tools(host.turn)
    with gateway:
        check_tools(gateway.turn)

    plugin = gateway.state / "extensions/ws-ckpt"
    complaint = make_addon_foreign(plugin)
    with gateway:
        gateway.turn("Carry on", call("write", path="note", content="x"))
    assert complaint in gateway.log
    assert (gateway.workspace / "note").read_text() == "x"

    make("uninstall", "MODE=user", **user)
    assert not any(path.exists() for path in [plugin, host.state / "plugins/ws-ckpt", tmp_path / ".local/bin/ws-ckpt"])


def test_the_release_workflow_passes_actionlint():
    run(program("actionlint", "actionlint=1.7.12"), *ROOT.glob(".github/workflows/*.yml"), cwd=ROOT)


def test_the_check_that_a_release_makes_on_each_platform():
    assert run(ROOT / "packaging/check-dist.sh").count("Rolled back to before") == 3
