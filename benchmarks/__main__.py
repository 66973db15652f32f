"""Run the benchmarks and print their tables: `python -m benchmarks [NAME ...] [--quick]`."""

import argparse
import os
import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path

NAMES = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
parser.add_argument("--quick", action="store_true", help="skip the largest inputs")

if __name__ == "__main__":
    options = parser.parse_args()
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(unknown)}; there are {', '.join(NAMES)}")
    if len(options.names) == 1:
        print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
        import_module(f"benchmarks.bench_{options.names[0]}").main(quick=options.quick)
    else:
        for name in options.names or NAMES:  # one process each, as some peers leave threads running
            command = [sys.executable, "-m", "benchmarks", name, *["--quick"] * options.quick]
            subprocess.run(command, check=True)
