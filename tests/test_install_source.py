"""Installs from a git URL and from the source packages, each built from a copy of the checkout."""

import shutil
import sys

import pytest

from doors import BUILD, ROOT
from installs import VERSION, check_command, check_npm_package, check_python_packages, new_npm_project, new_venv, run


def copy_checkout(destination):
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if (ROOT / name).exists():
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, destination / name, follow_symlinks=False)


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    copy_checkout(repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for step in [["init"], ["add", "-A"], ["commit", "-m", "The checkout"]]:
        run(*git, *step)
    return repository.as_uri()


@pytest.fixture(scope="module", autouse=True)
def quick_builds(tmp_path_factory):
    """Debug builds that start from the dependencies which `cargo test` compiled. Release builds take minutes each."""
    target = tmp_path_factory.mktemp("target")
    if (ROOT / "target/debug").exists():
        shutil.copytree(ROOT / "target/debug", target / "debug", ignore=shutil.ignore_patterns("incremental"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CARGO_TARGET_DIR", str(target))
        patch.setenv("MATURIN_PEP517_ARGS", "--profile dev")
        patch.setenv("WS_CKPT_PROFILE", "dev")
        patch.setenv("PIP_NO_CACHE_DIR", "1")
        yield
    shutil.rmtree(target)


@pytest.mark.slow
def test_pip_installs_from_git(git_url, tmp_path):
    packages = [f"git+{git_url}#subdirectory={folder}" for folder in ["bindings-python", "hermes-plugin"]]
    check_python_packages(new_venv(tmp_path, *packages))


@pytest.mark.slow
def test_npm_installs_from_git(git_url, tmp_path):
    check_npm_package(new_npm_project(tmp_path, "--allow-git=all", f"git+{git_url}"))


def test_cargo_installs_from_git(git_url, tmp_path):
    run("cargo", "install", "--git", git_url, "--locked", "--debug", "--root", tmp_path, "ws-ckpt", cwd=tmp_path)
    check_command(tmp_path / "bin/ws-ckpt")


def test_the_source_packages_build(tmp_path):
    run("make", "sdist", cwd=ROOT)
    check_python_packages(new_venv(tmp_path, *(BUILD / "sdist").iterdir()))


def test_the_version_is_set_in_one_place(tmp_path):
    copy_checkout(tmp_path)
    sync = [sys.executable, tmp_path / "packaging/sync_version.py"]
    assert run(*sync) == ""
    manifest = tmp_path / "Cargo.toml"
    manifest.write_text(manifest.read_text().replace(f'version = "{VERSION}"', 'version = "98.7.6"'))
    run(*sync)

    run("cargo", "metadata", "--locked", "--format-version=1", cwd=tmp_path)
    manifests = [file for kind in ["toml", "json", "yaml"] for file in tmp_path.glob(f"*/*.{kind}")]
    manifests = [file for file in [*manifests, tmp_path / "package.json"] if "lock" not in file.name]
    assert [file for file in manifests if f'{VERSION}"' in file.read_text()] == []
