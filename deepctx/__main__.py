"""Entry point of `deepctx` and `python -m deepctx`."""

import sys
from typing import NoReturn

from deepctx.util.interpreter import skip_teardown, tune_interpreter
lazy from deepctx import cli


def main() -> NoReturn:
    """Configure the interpreter, then import and run the command line."""
    tune_interpreter()
    with skip_teardown():
        cli.main()


if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # the project: a later import must not run a file of the same name there
    main()
