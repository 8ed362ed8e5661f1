"""The archive that `make package` has written, and a build by `cargo install`."""

import platform

import pytest

from bed import tools
from bed.workspace import VERSION
from installing import ARCHIVE, BINARY, NAME, RELEASE, install_and_apply, package, succeed, unzip

DIST = tools.REPOSITORY / "dist"


@pytest.fixture(scope="module")
def unzipped(tmp_path_factory):
    return unzip(DIST / ARCHIVE, tmp_path_factory.mktemp("unzipped"))


def test_the_checksums_hold():
    checked = succeed("sha256sum", "--check", "--strict", f"{RELEASE}_SHA256SUMS", cwd=DIST).splitlines()
    assert {f"{ARCHIVE}: OK", f"{RELEASE}_manifest.json: OK"} <= set(checked)


def test_it_is_static_and_packs_the_same_again(unzipped, tmp_path):
    done = package("--check-static", tmp_path, unzipped)
    assert done.returncode == 0, done.stderr
    assert succeed("cmp", tmp_path / ARCHIVE, DIST / ARCHIVE) == ""


def test_it_runs_in_a_root_that_holds_nothing_else(unzipped):
    assert {path.name for path in unzipped.parent.iterdir()} == {BINARY, "LICENSE"}
    assert VERSION in succeed("unshare", "--map-root-user", f"--root={unzipped.parent}", f"/{BINARY}", "--version")


@pytest.mark.parametrize("bundle", [False, True], ids=["home", "bundle"])
def test_an_example_applies_from_the_package(each_cli, unzipped, bundle):
    install_and_apply(each_cli, unzipped, bundle=bundle)


def test_an_example_applies_from_cargo_install(s, tmp_path, monkeypatch):
    """It builds what is committed. CARGO_TARGET_DIR keeps the dependencies from one run to the next."""
    # From .cargo/config.toml, which `cargo install --git` does not read. Without it aws-lc would be built again.
    monkeypatch.setenv("AWS_LC_SYS_NO_JITTER_ENTROPY", "1")
    commit = succeed("git", "rev-parse", "HEAD", cwd=tools.REPOSITORY).strip()
    source = ["--git", tools.REPOSITORY.as_uri(), "--rev", commit]
    target = ["--target", f"{platform.machine()}-unknown-linux-musl"]
    succeed("cargo", "install", "--locked", *source, *target, "--root", tmp_path / "cargo", cwd=tmp_path)
    install_and_apply(s, tmp_path / "cargo/bin" / NAME, bundle=False)
