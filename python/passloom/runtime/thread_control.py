"""Shows the thread pool to threadpoolctl. Importing this module registers it."""

from threadpoolctl import LibController, register

from passloom.runtime.threads import default_threads, pool


class _Unlimited(int):
    """The default count, reported while no limit holds. Restoring it lifts the limit again."""


class _Controller(LibController):  # type: ignore[misc]
    user_api = internal_api = "passloom"
    # threadpoolctl knows a pool by a loaded library. Ours has no file, and its threads are libc's.
    filename_prefixes = ("libc.so", "libc-2.")

    def get_num_threads(self) -> int:
        return pool.limit or _Unlimited(default_threads())

    def set_num_threads(self, num_threads: int) -> None:
        pool.set_limit(
            None if isinstance(num_threads, _Unlimited) or num_threads < 1 else num_threads
        )

    def get_version(self) -> None:
        return None


register(_Controller)
