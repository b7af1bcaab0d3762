"""`make bench`: run the named modules of this package, or all that have a `main`.

A `main` returns the number of targets that it missed.
"""

import importlib
import pkgutil
import sys
from pathlib import Path


def find_benchmarks():
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = {name: importlib.import_module(f"tests.benchmarks.{name}") for name in names if not name.startswith("_")}
    return {name: module.main for name, module in modules.items() if hasattr(module, "main")}


def run_benchmarks(names):
    """Return an error message, or None if every target was met."""
    benchmarks = find_benchmarks()
    for name in names:
        if name not in benchmarks:
            return f"There is no benchmark {name}. There are: {', '.join(benchmarks)}."
    failed_names = []
    for name in names or benchmarks:
        print(f"\n== {name} ==", flush=True)
        if benchmarks[name]():
            failed_names.append(name)
    return f"\nA target was missed in: {', '.join(failed_names)}." if failed_names else None


if __name__ == "__main__":
    sys.exit(run_benchmarks(sys.argv[1:]))
