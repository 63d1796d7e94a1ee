import argparse
import os
from pathlib import Path

from benchmarks import costs, formats, matrices, products, scaling

SUITES = ("spmv", "spmm", "formats", "costs", "scaling")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/bench", description="Time passloom beside its peers."
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
    add(
        "--matrices",
        type=Path,
        metavar="DIR",
        help="add its real .mtx files of 50,000 entries or more",
    )
    add("--mkl", action="store_true", help="install MKL first, as a peer (about 1 GB)")
    add("--threads", type=int, default=min(2, len(os.sched_getaffinity(0))), help="besides one")
    add("--rounds", type=int, default=15, help="turns for each contender; its best counts")
    flags = parser.parse_args()
    suites = flags.suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"unknown suite {unknown.pop()}")
    if flags.matrices and not flags.matrices.is_dir():
        parser.error(f"{flags.matrices} is not a directory")

    needs_matrices = {"spmv", "spmm", "formats"} & set(suites)
    workloads = matrices.workloads(flags.matrices) if needs_matrices else {}
    for suite in suites:
        if suite == "formats":
            formats.run(workloads, flags.threads, max(flags.rounds // 5, 1))
        elif suite == "costs":
            costs.run(flags.threads, flags.rounds)
        elif suite == "scaling":
            scaling.run()
        else:
            # SpMV's turns are short, so it can afford more of them.
            products.run(
                suite, workloads, flags.threads, flags.rounds * (2 if suite == "spmv" else 1)
            )


main()
