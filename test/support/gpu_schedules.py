"""Runs the kernels that the GPU's schedule generates, with no GPU."""

import passloom
from passloom_plugin import Pass
from passloom_plugin.lowering.lower import Lower
from passloom_plugin.schedule.gpu.mapping import MapToGPU
from passloom_plugin.tiles.cpu.host import lower_host_code

LAVAPIPE_SUBGROUP = 8


class _HostCode(Pass):
    """A plan that only copies has no kernel, and the CPU target then leaves its gpu ops."""

    name = "host-code"

    def run(self, root):
        lower_host_code(root)


def on_cpu(source, reassociate=True, **options):
    """The CPU target runs the plan and its launches. It checks each access and each shuffle."""
    schedule = MapToGPU(**options)
    lower = Lower(target="cuda", until="scheduled", runtime=True, reassociate=reassociate)
    members = [schedule if isinstance(each, MapToGPU) else each for each in lower.members()]
    return passloom.compile(
        source, threads=1, passes={"tensors": [*members, "loom-tiles-to-vector", _HostCode()]}
    )


def on_lavapipe(source, reassociate=True, **options):
    passes = {"loops": MapToGPU(subgroup_size=LAVAPIPE_SUBGROUP, **options)} if options else None
    return passloom.compile(source, target="vulkan", reassociate=reassociate, passes=passes)


def with_random_schedule(random, source):
    """Shares are tiny, so that small matrices have many, and rows that are cut."""
    lanes = int(random.choice([1, 4, 8, 32, 64]))
    return on_cpu(
        source,
        reassociate=bool(random.random() < 0.75),
        subgroup_size=lanes,
        block_size=lanes * int(random.integers(1, 4)),
        share=int(random.choice([0, 1, 3, 8, 40])),
        grain=int(random.choice([1, 2, 4])),
        columns=int(random.choice([1, 3, 4])),
    )
