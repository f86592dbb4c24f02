"""For every token that a language model predicts: was it retrieved, selected or composed?

`__init__.pyi` lists the public names. Each is imported on first use, so that the command starts fast.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
