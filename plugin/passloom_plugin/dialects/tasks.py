"""Tasks, and the chunks in which threads share their work."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.indices import Index

THREADS = "loom.threads"
"""On a task: `task(first, end, count, ...)` runs chunks `first` to `end` of `count`, and this many
threads may run different chunks at once."""

THREADS_HELP = "The most threads that a loop may use"
GRAIN, GRAIN_HELP = 8000, "The least work in a chunk, in innermost iterations"

# Several chunks for each thread make up for uneven cores and for errors in the estimate.
FEWEST_CHUNKS_PER_THREAD = 2
MOST_CHUNKS_PER_THREAD = 32


def chunks_for(work: Index, grain: int, most: int) -> Value:
    """One, unless there is enough work for two threads."""
    count = ix.div(work, grain)
    return ix.select(ix.less(count, 2 * FEWEST_CHUNKS_PER_THREAD), 1, ix.minimum(count, most))
