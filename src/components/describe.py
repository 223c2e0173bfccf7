"""Prints what xlatool needs to know of this Python. An argument is a folder of packages to search first."""

import sys

# The working directory holds the user's files, and no modules.
sys.path[:] = [*sys.argv[1:], *filter(None, sys.path)]

import json
import os
import sysconfig
from importlib.machinery import PathFinder


def folders(package: str) -> "list[str]":
    found = PathFinder.find_spec(package)
    return list(found.submodule_search_locations or []) if found else []


get = sysconfig.get_config_var
names = [get("INSTSONAME"), f"libpython{get('LDVERSION')}.so.1.0", f"libpython{get('LDVERSION')}.so"]
places = [get("LIBDIR"), os.path.join(sys.base_prefix, "lib"), get("LIBPL")]
paths = [os.path.join(place, name) for place in places if place for name in names if name and ".so" in name]
facts = {
    "executable": sys.executable,
    "version": sys.version_info[:2],
    "library": next(filter(os.path.exists, paths), None),
    "jaxlib": next(iter(folders("jaxlib")), None),
    "plugin_folders": folders("jax_plugins"),
}
print(json.dumps(facts))
