import subprocess
import sys

from sandbox.binaries import ROOT


def test_without_a_control_plane_the_tests_first_step_fails_and_says_what_to_install(tmp_path):
    script = tmp_path / "sandbox" / "binaries.py"
    script.parent.mkdir()
    script.write_bytes((ROOT / "sandbox" / "binaries.py").read_bytes())

    done = subprocess.run([sys.executable, script], env={"PATH": ""}, capture_output=True, text=True)

    assert done.returncode == 1
    assert "etcd is not installed" in done.stderr
    assert "Install micromamba" in done.stderr
