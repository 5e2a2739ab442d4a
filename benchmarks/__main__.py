"""Runs the benchmarks and prints one table. Each module's docstring gives its method."""

import secrets
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.console import Console

from benchmarks import machine
from benchmarks.results import Outcome, Results, Row, table
from benchmarks.run import Run, WrongAnswer
from benchmarks.suite import (
    admission,
    burst,
    commands,
    creates,
    extender,
    gangs,
    memory,
    plan,
    policy,
    scaling,
    sidecar,
    tenants,
)
from sandbox.binaries import ROOT
from sandbox.objects import timestamp

BENCHMARKS: dict[str, Callable[[Run], Iterable[Row]]] = {
    "admission": admission.measure,
    "policy": policy.measure,
    "creates": creates.measure,
    "plan": plan.measure,
    "extender": extender.measure,
    "sidecar": sidecar.measure,
    "scaling": scaling.measure,
    "burst": burst.measure,
    "waiting": burst.measure_waiting,
    "takeover": burst.measure_takeover,
    "gangs": gangs.measure,
    "tenants": tenants.measure,
    "commands": commands.measure,
    "memory": memory.measure,
}
RESULTS = ROOT / "build" / "benchmarks"
PIPED_WIDTH = 170

progress = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def attempt(name: str, run: Run) -> Outcome:
    """One benchmark's failure does not cost the others their figures."""
    progress.print(f"{name} ... ", end="")
    began, failure = time.monotonic(), ""
    rows: list[Row] = []
    try:
        rows.extend(BENCHMARKS[name](run))
    except WrongAnswer as error:
        failure = str(error)
    except Exception as error:
        traceback.print_exc()
        failure = f"{type(error).__name__}: {error}".splitlines()[0]
    seconds = time.monotonic() - began
    progress.print(f"{'failed after ' if failure else ''}{seconds:.0f} s")
    return Outcome(name, round(seconds, 1), rows, failure)


def main(
    names: Annotated[list[str] | None, typer.Argument(help=f"Default: {', '.join(BENCHMARKS)}.")] = None,
    seed: Annotated[int | None, typer.Option(help="Default: a random one.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Small and short; judges no target.")] = False,
    review: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="An AdmissionReview of a pod that names no class."),
    ] = None,
) -> None:
    """Measure podrank beside its peers. Exits with 1 if a target is missed or an answer is wrong."""
    if unknown := [name for name in names or () if name not in BENCHMARKS]:
        raise typer.BadParameter(f"no benchmark {unknown[0]!r}; choose from {', '.join(BENCHMARKS)}")
    if len(machine.CORES) < 2 or not shutil.which("wrk"):
        progress.print("The benchmarks need two cores and wrk (in Debian: apt-get install wrk).")
        raise typer.Exit(2)
    seed = secrets.randbelow(10**6) if seed is None else seed
    request = review.name if review else "generated"
    results = Results(seed, quick, timestamp(), machine.hardware(), machine.versions(), request, [])

    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    console.print(f"Seed {seed}; admission request: {request}\n{results.hardware}")
    console.print(", ".join(f"{name} {version}" for name, version in results.versions.items()))
    RESULTS.mkdir(parents=True, exist_ok=True)
    path = RESULTS / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{seed}.json"
    for name in names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="podrank-bench-") as scratch, machine.load_core():
            results.outcomes.append(attempt(name, Run(seed, quick, Path(scratch), review)))
        path.write_bytes(msgspec.json.format(msgspec.json.encode(results)))
    console.print(table(results))
    console.print(f"Written to {path.relative_to(ROOT)}")
    raise typer.Exit(0 if results.passed else 1)


if __name__ == "__main__":
    typer.run(main)
