"""For a plugin's own tests: `check_method("name")` is `zsbench plugin test name`."""

from zsbench.devkit.conformance import check_method

__all__ = ["check_method"]
