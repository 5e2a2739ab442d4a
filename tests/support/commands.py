"""Runs podrank's commands in this process."""

import gc
import json

import structlog
import yaml
from typer.testing import CliRunner

from sandbox.binaries import ROOT
from webhook.cli.main import app

EXAMPLES = ROOT / "examples"
ON_EXAMPLES = ("--snapshot", EXAMPLES / "cluster.yaml", "--policy", EXAMPLES / "policy.yaml")


def podrank(*arguments, stdin=None, env=None):
    """A crash is raised, never turned into an exit code."""
    logging, thresholds = structlog.get_config().copy(), gc.get_threshold()
    try:
        return CliRunner().invoke(app, list(map(str, arguments)), stdin, env, catch_exceptions=False)
    finally:
        structlog.configure(**logging)
        gc.set_threshold(*thresholds)


def answer(*arguments, **options):
    result = podrank(*arguments, "-o", "json", **options)
    assert result.exit_code in (0, 1), result.stderr
    return json.loads(result.stdout)


def error_of(*arguments, **options):
    result = podrank(*arguments, **options)
    assert (result.exit_code, result.stdout) == (2, "")
    return result.stderr


def saved(path, *documents):
    path.write_text(yaml.safe_dump_all(documents))
    return path


def example(name):
    return list(yaml.safe_load_all((EXAMPLES / name).read_text()))
