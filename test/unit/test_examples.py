"""The examples that are scripts."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *flags):
    command = [sys.executable, EXAMPLES / name, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_row_blocks_stay_on_their_workers():
    output = run("row_blocks_with_dask.py", "--rows=20001", "--blocks=6")
    assert re.findall(r"holds (\d+) of 6 blocks", output) == ["3", "3"]
    assert "is right" in output


def test_a_kernel_drives_conjugate_gradient():
    assert float(run("linear_operator.py").split()[-1]) < 2e-8


def test_the_tiled_product():
    errors = [float(line.split()[-1]) for line in run("tiled_matmul.py").splitlines()]
    assert len(errors) == 2 and max(errors) < 1e-4


def test_the_prefetch():
    output = run("prefetch.py")
    assert "memref.prefetch" in output and float(output.split()[-1]) < 1e-12
