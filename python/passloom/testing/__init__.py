"""For the test suites of passes. See docs/testing.md."""

from typing import TYPE_CHECKING

from passloom_plugin.core.lazy import lazy_exports

if TYPE_CHECKING:
    from passloom.testing.assertions import assert_preserves, filecheck
    from passloom.testing.lit_config import configure_lit
else:
    # pytest loads the plugin in every project that has passloom installed, and lit needs no NumPy.
    __getattr__ = lazy_exports(
        __name__,
        {
            "passloom.testing.assertions": "assert_preserves filecheck",
            "passloom.testing.lit_config": "configure_lit",
        },
    )

__all__ = ["assert_preserves", "configure_lit", "filecheck"]
