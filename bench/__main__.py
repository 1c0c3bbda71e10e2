"""`cgan-bench COMMAND` and `python -m bench COMMAND`, which are the same as `python -m bench.COMMAND`."""

import runpy
import sys
from importlib import import_module

import bench
from bench.common.errors import nearest

COMMANDS = ("run", "status", "report", "best", "check", "dataset", "sample", "score", "oracle", "speed")


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(f"usage: cgan-bench COMMAND ...\n\n{bench.__doc__} Each command has its own --help.\n")
        for name in COMMANDS:
            print(f"  {name:9}{str(import_module(f'bench.{name}').__doc__).splitlines()[0]}")
    elif command == "--version":
        print(bench.__version__)
    elif command in COMMANDS:
        sys.argv[1:] = arguments
        runpy.run_module(f"bench.{command}", run_name="__main__")
    else:
        print(f"error: {command!r} is not a command; {nearest(command, COMMANDS)}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
