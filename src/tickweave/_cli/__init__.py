"""The tickweave command. Exit status: 0 done, 1 a check failed, 2 bad usage or input."""

from typing import Annotated

import typer

from .. import __version__
from .._errors import InputError
from . import arbitrate, demo
from .terminal import say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("arbitrate")(arbitrate.run)
app.command("demo")(demo.run)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tickweave {__version__}")
        raise typer.Exit


@app.callback()
def _tickweave(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Redundant copies of a market data feed go in; one exact, audited stream comes out."""


def main() -> None:
    try:
        app(prog_name="tickweave")
    except InputError as error:
        say("error", str(error))
        raise SystemExit(2) from None
