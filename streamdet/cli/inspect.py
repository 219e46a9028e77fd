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
    from streamdet.evaluation.description import describe, trials
    from streamdet.evaluation.portrait import draw_filters, save_png
    from streamdet.saving import PICTURE, check_output

    picture = picture or Path(f"{bank.stem}-filters.png")
    check_output(picture, PICTURE, [bank])
    loaded = Bank.load(bank)
    print(describe(loaded))
    if tried:
        print(trials(loaded))
    save_png(picture, draw_filters(loaded))
    print(f"Drew the filters in {picture}", file=sys.stderr)
