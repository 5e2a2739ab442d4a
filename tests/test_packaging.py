"""The installed package is complete: `podrank demo` runs in a new venv, away from the checkout."""

import re
import subprocess
import sys

import pytest

from sandbox.binaries import ROOT


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def built_wheel(folder):
    """By way of the source distribution, so that is checked too."""
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    [wheel] = folder.glob("*.whl")
    return wheel


def git_url(_folder):
    """This installs the last commit, not the work tree."""
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_demo_runs_once_installed(tmp_path, source):
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    install = ["-m", "pip", "--python", "venv", "install", "--no-compile"]
    run(sys.executable, *install, "--constraint", ROOT / "requirements.lock", source(tmp_path), cwd=tmp_path)
    output = run(tmp_path / "venv" / "bin" / "podrank", "demo", cwd=tmp_path)
    assert "podrank.koord-prod.9500.never" in output
    assert "A plan for" in output


@pytest.mark.parametrize("lock", ["requirements.lock", "requirements-dev.lock"])
def test_a_lock_holds_only_exact_versions(lock):
    lines = (ROOT / lock).read_text().splitlines()
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^:/@]+)?", line)] == []
