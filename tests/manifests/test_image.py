"""The Dockerfile, as far as it can be checked with no container engine."""

import re

import yaml

from sandbox.binaries import ROOT
from sandbox.manifests import CHART

DOCKERFILE = (ROOT / "Dockerfile").read_text()
COPIED = [name for line in re.findall(r"^COPY (?!--)(.+) \S+$", DOCKERFILE, re.M) for name in line.split()]


def test_the_image_runs_as_the_charts_user():
    context = yaml.safe_load((CHART / "values.yaml").read_text())["podSecurityContext"]
    assert re.findall(r"^USER (.+)$", DOCKERFILE, re.M) == [f"{context['runAsUser']}:{context['runAsGroup']}"]


def test_the_build_context_is_what_gets_copied():
    allowed = re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.M)
    assert sorted(allowed) == sorted(COPIED)
