"""The names of the stages, apart from their passes because a cached kernel needs no MLIR."""

from typing import Literal, get_args

from passloom_plugin.core.errors import PassloomError

Stage = Literal["tensors", "iteration", "loops", "scheduled", "llvm"]
STAGES: tuple[Stage, ...] = get_args(Stage)


def stages_through(last: str) -> tuple[Stage, ...]:
    if last not in STAGES:
        raise PassloomError(f"unknown stage {last!r}: the stages are {', '.join(STAGES)}")
    return STAGES[: STAGES.index(last) + 1]
