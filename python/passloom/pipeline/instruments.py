"""IR printing and timing around the passes of a pipeline."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from mlir.passmanager import PassManager

ALL = "*"


@dataclass(frozen=True)
class Printing:
    """Around which passes to print the IR. `ALL` among the names stands for every pass."""

    before: Collection[str] = ()
    after: Collection[str] = ()
    only_changed: bool = False
    after_failure: bool = False
    module_scope: bool = False
    debug_info: bool = False
    generic: bool = False
    largest_elements: int | None = None

    def enable(self, manager: PassManager, name: str) -> None:
        before, after = (bool({name, ALL} & set(names)) for names in (self.before, self.after))
        if before or after or self.after_failure:
            manager.enable_ir_printing(
                print_before_all=before,
                print_after_all=after or self.after_failure,
                print_module_scope=self.module_scope,
                print_after_change=self.only_changed,
                print_after_failure=self.after_failure and not after,
                large_elements_limit=self.largest_elements,
                enable_debug_info=self.debug_info,
                print_generic_op_form=self.generic,
            )


@dataclass
class Timing:
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))

    @contextmanager
    def measure(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - start

    def report(self) -> str:
        total, rule = sum(self.seconds.values()), f"==={'-' * 73}==="
        rows = [*self.seconds.items(), ("Total", total)]
        return "\n".join(
            [
                rule,
                "... Execution time report ...".center(len(rule)).rstrip(),
                rule,
                f"  Total Execution Time: {total:.4f} seconds\n",
                "  ----Wall Time----  ----Name----",
                *(f"  {took:8.4f} ({took / (total or 1):6.1%})  {name}" for name, took in rows),
            ]
        )
