"""What the host's processor can do."""

import functools
from pathlib import Path


@functools.cache
def cpu_features() -> frozenset[str]:
    return frozenset(Path("/proc/cpuinfo").read_text().split())


def gathers_fast() -> bool:
    """Zen 4 and Sapphire Rapids do, and their successors. Before them, gathers lose to loads."""
    return "avx512_bf16" in cpu_features()
