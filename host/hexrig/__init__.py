"""Build a Halide pipeline, run it on a simulator or a device, prove it right and say what it costs."""

import lazy_loader

# Names load on first use, which keeps `hexrig --help` and every build quick. __init__.pyi lists them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
