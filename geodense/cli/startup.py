"""Import a command's libraries without the parts of them that no command uses."""

import sys
from importlib import import_module

#: pyproj's grid downloader, which imports the HTTP stack, and loky's process pool: 30 ms together.
_UNUSED_MODULES = {
    "pyproj.sync",
    "loky.backend.reduction",
    "loky.cloudpickle_wrapper",
    "loky.process_executor",
    "loky.reusable_executor",
}


def import_libraries() -> None:
    """Import pyproj and loky, and make their imports of `_UNUSED_MODULES` lazy."""
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda _importer, name, _fromlist: name in _UNUSED_MODULES)
    sys.set_lazy_imports("all")
    try:
        import_module("pyproj")
        import_module("loky")
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)
