"""A benchmark harness for multi-label zero-shot learning.

`__init__.pyi` lists the public names. Each loads on first use, so that `zsbench --help` pays for no
numerical library.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
