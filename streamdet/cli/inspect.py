import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def inspect(
    bank: Annotated[Path, Argument(help="A bank from `streamdet train`.")],
    picture: Annotated[
        Path | None,
        Option(help="Where to draw the filters. Default: NAME-filters.png in this folder."),
    ] = None,
    tried: Annotated[bool, Option("--tried", help="List every setting that was tried.")] = False,
) -> None:
    """Show what a bank holds, how it was tuned, and its filters."""
    from streamdet.bank import Bank
    from streamdet.evaluation.portrait import describe, draw_filters, save_png, trials

    loaded = Bank.load(bank)
    print(describe(loaded))
    if tried:
        print(trials(loaded))
    picture = picture or Path(f"{bank.stem}-filters.png")
    save_png(picture, draw_filters(loaded))
    print(f"Drew the filters in {picture}", file=sys.stderr)
