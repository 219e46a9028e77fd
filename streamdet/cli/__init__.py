"""The command line. Each public module here holds one command: the function of its own name.

Command modules import the heavy libraries inside that function, which keeps `--help` quick.
"""

import pkgutil
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

from streamdet.cli._interrupt import quiet_interrupts
from streamdet.errors import InputError


def main() -> None:
    with quiet_interrupts():
        _run()


def _run() -> None:
    import typer

    # A label that the terminal cannot show is escaped, as on standard error, not a crash.
    cast(TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
    app = typer.Typer(
        help="Find known objects in live sensor streams with correlation filters.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            app.command()(getattr(import_module(f"{__name__}.{module.name}"), module.name))
    try:
        app(prog_name="streamdet")
    except InputError as error:
        print(f"streamdet: {error}", file=sys.stderr)
        sys.exit(2)
