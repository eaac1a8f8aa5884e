"""Classify breast histology images and slide regions as sequences of patches.

The public names are listed in `__init__.pyi`. Each is imported when it is first used.
"""

import importlib
import sys

import lazy_loader
import wrapt

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


@wrapt.when_imported("keras")
def _register_layers(keras: object) -> None:
    """Lets Keras's own loader read a run's model, without `import tfbach` paying for Keras."""
    if "tfbach.models" not in sys.modules:  # Otherwise it is the one importing Keras just now.
        importlib.import_module("tfbach.models.graph")
