"""Finds the Kubernetes programs, installing them from conda-forge on first use."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION_VARIABLE = "KUBERNETES_MINOR"
DEFAULT_MINOR = "1.34"
FOR_TESTS = (
    "etcd",
    "kube-apiserver",
    "kube-scheduler",
    "kube-controller-manager",
    "kubectl",
    "helm",
    "kustomize",
)


class MissingBinary(Exception):
    """A program is not here and cannot be installed."""


def kubernetes_minor() -> str:
    return os.environ.get(VERSION_VARIABLE) or DEFAULT_MINOR


def binary(name: str) -> Path:
    """The path of etcd, a kube-* server, kubectl, helm, kustomize or opa."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (Path(assets) / name).is_file():
        return Path(assets).resolve() / name
    prefix = ROOT / ".tools" / f"kubernetes-{kubernetes_minor()}"
    prefix.parent.mkdir(exist_ok=True)
    path = prefix / "bin" / name
    # Checked under the lock: the file appears before another caller has finished installing it.
    with (prefix.parent / f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.is_file():
            _install(_package_of(name), prefix)
    return path


def _package_of(name: str) -> str:
    if name == "kubectl":
        return f"kubernetes-client={kubernetes_minor()}"
    if name.startswith("kube-"):
        return f"kubernetes-server={kubernetes_minor()}"
    return "kubernetes-helm" if name == "helm" else name


def _install(package: str, prefix: Path) -> None:
    micromamba = shutil.which("micromamba")
    if micromamba is None:
        raise MissingBinary(
            f"{package} is not installed, and micromamba, which would fetch it, is not on PATH. "
            "Install micromamba (https://mamba.readthedocs.io), "
            "or set KUBEBUILDER_ASSETS to a folder that holds the program."
        )
    verb = "install" if (prefix / "conda-meta").is_dir() else "create"
    channel = ["--override-channels", "--channel", "conda-forge"]
    command = [micromamba, verb, "--yes", "--quiet", "--prefix", str(prefix), *channel, package]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise MissingBinary(f"micromamba could not install {package}:\n{result.stdout}{result.stderr}")


if __name__ == "__main__":
    try:
        for program in FOR_TESTS:
            binary(program)
    except MissingBinary as error:
        sys.exit(f"error: {error}")
