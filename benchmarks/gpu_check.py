"""The two steps of `scripts/gpu-check`. The second needs no MLIR."""

import argparse
import shutil
import traceback
from collections.abc import Callable
from pathlib import Path

import passloom
from benchmarks import gpu_cuda, gpu_generated, gpu_sparse, gpu_timing, gpu_vulkan
from passloom.workers import Limits, Worker, WorkerFailedError

Checks = dict[str, Callable[[], object]]

_PARTS = {"cuda": gpu_cuda, "vulkan": gpu_vulkan, "sparse": gpu_sparse}
_GENERATED = {"generated": gpu_generated, "generated-time": gpu_timing}
_MOST_SECONDS = 120


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check")
    parser.add_argument("directory", type=Path, help=argparse.SUPPRESS)
    steps = parser.add_subparsers(dest="step", required=True)
    build = steps.add_parser("build", help="export the bundles; needs MLIR but no GPU")
    build.add_argument("library", nargs="?", default="cusparse", help="for the sparse products")
    run = steps.add_parser("run", help="check and time them; needs a GPU but no MLIR")
    run.add_argument("words", nargs="*", help="only the checks whose names hold one of these")
    flags = parser.parse_args()
    try:
        if flags.step == "build":
            gpu_cuda.build(flags.directory / "cuda")
            gpu_vulkan.build(flags.directory / "vulkan")
            gpu_sparse.build(flags.directory / "sparse", flags.library)
            for name, module in _GENERATED.items():
                shutil.rmtree(flags.directory / name, ignore_errors=True)  # With any old times.
                if flags.library == "cusparse":
                    module.build(flags.directory / name, module.Scale())
            return
        failed = run_checks(_select(flags.directory, flags.words))
    except passloom.PassloomError as error:
        parser.exit(1, f"gpu-check: error: {error}\n")
    parser.exit(bool(failed), f"\nFailed: {' '.join(failed)}\n" if failed else "\nAll passed\n")


def run_checks(checks: Checks) -> list[str]:
    """The names of those that fail. A fault spoils its process, so the next gets a new one."""
    failed: list[str] = []
    with Worker() as worker:
        for name, check in checks.items():
            if f"{name.split('/')[0]}/device" in failed:  # One error says it all.
                continue
            try:
                reply = worker.call(_problem, check, limits=Limits(seconds=_MOST_SECONDS))
                print(reply.stdout, end="")
                problem = reply.value
            except WorkerFailedError as failure:
                problem = str(failure)
            print(f"FAILED {name}: {problem}" if problem else f"ok     {name}", flush=True)
            if problem:
                failed.append(name)
                worker.restart()
    return failed


def _problem(check: Callable[[], object]) -> str | None:
    try:
        check()
    except (AssertionError, passloom.PassloomError) as error:
        return str(error) or repr(error)
    except Exception:
        return traceback.format_exc()
    return None


def _select(directory: Path, words: list[str]) -> Checks:
    if not (directory / "sparse").is_dir():
        raise passloom.PassloomError(f"'{directory}' lacks bundles: run 'scripts/gpu-check build'")
    checks = {
        f"{part}/{name}": check
        for part, module in _PARTS.items()
        for name, check in module.checks(directory / part).items()
    }
    checks |= {
        f"sparse/{part}-{name}": check
        for part, module in _GENERATED.items()
        if (directory / part).is_dir()
        for name, check in module.checks(directory / part, module.Scale()).items()
    }
    chosen = {
        name: check for name, check in checks.items() if any(w in name for w in words or [""])
    }
    if not chosen:
        raise passloom.PassloomError(f"no check has such a name; they are: {' '.join(checks)}")
    return chosen


if __name__ == "__main__":
    main()
