"""The policy commands, the demo, and what all commands share."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import typer

from tests.support.commands import EXAMPLES, error_of, podrank, saved
from webhook.cli.connection import find_connection
from webhook.cli.main import COMMANDS


def test_policy_check_passes_a_good_file_and_names_the_mistake_in_a_bad_one(tmp_path):
    good = podrank("policy", "check", EXAMPLES / "policy.yaml")
    assert (good.exit_code, good.stderr) == (0, "")
    bad = saved(tmp_path / "p.yaml", {"victims": {"minRuntme": "1m"}})
    assert error_of("policy", "check", bad) == (
        f"error: {bad}: line 2: victims.minRuntme: unknown key; did you mean minRuntime?\n"
    )
    assert "never applies" in podrank("policy", "check", "-", stdin="rules: [{}, {}]").stderr
    assert "No such file" in error_of("policy", "check", tmp_path / "gone")


def test_policy_schema_is_json():
    assert "rules" in json.loads(podrank("policy", "schema").stdout)["properties"]


def test_the_demo_runs_both_servers_whatever_the_environment_says():
    env = {"PODRANK_KUBECONFIG": "elsewhere", "HTTPS_PROXY": "http://127.0.0.1:1", "COLUMNS": ""}
    command = [sys.executable, "-m", "webhook", "demo"]
    result = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    for expected in (
        "podrank.koord-prod.9500.never",
        "refused",
        "no: GangMinimum",
        "Reservation launch-day goes to node-3, evicting Reservation spare.",
    ):
        assert expected in result.stdout
    assert max(map(len, result.stdout.partition("\nNext\n")[0].splitlines())) <= 80


def on_a_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    command = [sys.executable, "-m", "webhook", *arguments]
    output = b""
    with subprocess.Popen(command, stdout=theirs, env=inherited | {"TERM": "xterm"} | env):
        os.close(theirs)
        with suppress(OSError):  # how Linux reports that the other end has closed
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return output.decode()


def test_a_terminal_gets_colour_unless_no_color_is_set_and_prose_is_wrapped():
    arguments = ("mutate", "-f", EXAMPLES / "pods.yaml")
    assert "\x1b[31mREFUSED" in on_a_terminal(*arguments)
    plain = on_a_terminal(*arguments, NO_COLOR="1", COLUMNS="80")
    assert "\x1b" not in plain
    assert max(map(len, plain.splitlines())) <= 80
    assert "   class: podrank.koord-prod.9500.never" in plain.splitlines()


def test_output_that_cannot_be_written_does_not_read_as_a_refusal():
    command = [sys.executable, "-m", "webhook", "mutate", "-f", EXAMPLES / "workloads.yaml"]
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed, Path("/dev/full").open("wb") as full:
        runs = [
            subprocess.run(command, stdout=to, stderr=subprocess.PIPE, check=False) for to in (closed, full)
        ]
    assert [(run.returncode, run.stderr) for run in runs] == [
        (141, b""),
        (2, b"error: standard output: No space left on device\n"),
    ]


def test_shell_completion():
    words = {"_PODRANK_COMPLETE": "complete_bash", "COMP_WORDS": "podrank prev", "COMP_CWORD": "1"}
    assert on_a_terminal(**words).split() == ["preview"]


def kubeconfig(path, current, **namespaces):
    contexts = [{"name": name, "context": {"namespace": each}} for name, each in namespaces.items()]
    return saved(path, {"current-context": current, "contexts": contexts})


def test_of_several_kubeconfigs_the_first_wins_as_in_kubectl(tmp_path, monkeypatch, capsys):
    files = [
        tmp_path / "gone",
        kubeconfig(tmp_path / "a", "a", a="one"),
        kubeconfig(tmp_path / "b", "b", a="x", b=""),
    ]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    found = find_connection(None, None)
    assert (found.context, found.namespace) == ("a", "one")
    assert find_connection(None, "b").namespace == "default"
    assert find_connection(files[2], None).context == "b"
    with pytest.raises(typer.Exit):
        find_connection(None, "c")
    assert "no context c; choose one with --context: a, b" in capsys.readouterr().err


def test_a_bad_kubeconfig_is_named_and_never_quoted(tmp_path):
    assert "there is no kubeconfig" in error_of("preview", "--kubeconfig", tmp_path / "gone")
    (tmp_path / "k").write_text("users:\n- user: {token: hunter2: [\n")
    complaint = error_of("preview", "--kubeconfig", tmp_path / "k")
    assert "line 2" in complaint
    assert "hunter2" not in complaint


@pytest.mark.parametrize("command", COMMANDS)
def test_every_listed_command_loads_and_takes_dash_h(command):
    assert podrank(command, "-h").stdout.startswith(f"Usage: podrank {command} [OPTIONS]")


def test_version():
    assert re.fullmatch(r"podrank \d+\.\d+\S*\n", podrank("--version").stdout)


def test_a_bad_output_form_names_the_valid_ones():
    complaint = error_of("explain", "pod/a", "-o", "wide")
    assert complaint.endswith("'-o': 'wide' is not one of 'table', 'json', 'yaml'.\n")


def test_a_snapshot_too_large_for_memory_is_an_error(tmp_path):
    with (tmp_path / "huge.json").open("wb") as sparse:
        sparse.truncate(3 << 30)
    command = [sys.executable, "-m", "webhook", "preview", "--snapshot", tmp_path / "huge.json"]
    limited = ["sh", "-c", f'ulimit -v {2 << 20} && exec "$@"', "sh", *command]
    result = subprocess.run(limited, capture_output=True, text=True, check=False)
    assert result.returncode == 2
    assert result.stderr.startswith(f"error: {tmp_path / 'huge.json'}: there is not enough memory")
