"""Writes the folder or file of a module to stderr, and imports none of its packages."""

import sys

# The working folder may have a file that is named like a module of the standard library.
search = sys.path[:]
sys.path[:] = [entry for entry in search if entry]

import importlib.machinery
import importlib.util

sys.path[:] = search
package, *parts = sys.argv[1].split(".")
spec = importlib.util.find_spec(package)
for part in parts:
    spec = spec and importlib.machinery.PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
if spec is None:
    sys.exit(1)
place = next(iter(spec.submodule_search_locations or []), spec.origin or "")
print(place, file=sys.stderr)
sys.exit(0 if spec.submodule_search_locations or place.endswith(".py") else 1)
