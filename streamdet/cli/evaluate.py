"""`streamdet evaluate`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.errors import InputError

if TYPE_CHECKING:
    from streamdet.evaluation.figures import Summary


def evaluate(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="The bank to judge.")],
    labels: Annotated[
        Path, typer.Argument(metavar="LABELS", help="Labelled pictures that it was not trained on.")
    ],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the labels' pictures are.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page with curves and the worst mistakes."),
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(help="Judge at this threshold in place of the bank's.")
    ] = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="No screening.")] = False,
) -> None:
    """Measure a bank's recall, false alarms, confusion and peak error."""
    import json
    from dataclasses import asdict

    from rich.console import Console
    from rich.progress import track

    from streamdet import Bank, Detector
    from streamdet.cli._streams import say
    from streamdet.evaluation import run
    from streamdet.labels import read_examples
    from streamdet.labels.census import announced
    from streamdet.saving import REPORT, check_output

    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"--min-confidence must be from 0 to 1, not {min_confidence}")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{report}: the report is a web page; give a name that ends in .html")

    detector = Detector(Bank.load(bank), exhaustive=exhaustive)
    read = read_examples(labels, held_out=True, images=images)
    if report:
        check_output(report, REPORT, [bank, *read.files])
    console = Console(stderr=True)
    examples = track(
        announced(read, say),
        "Evaluating",
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    evaluation = run.evaluate(detector, examples, min_confidence)
    if as_json:
        print(json.dumps(asdict(evaluation.summary), indent=2))
    else:
        _print(evaluation.summary)
    if report:
        from streamdet.evaluation.report import render_report

        page = render_report(evaluation, detector.bank, bank.name, labels.absolute().name)
        try:
            report.parent.mkdir(parents=True, exist_ok=True)
            report.write_text(page, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InputError(f"{report}: cannot write the report ({error.strerror})") from error
        typer.echo(f"Wrote {report}", err=True)


def _print(summary: "Summary") -> None:
    from rich.console import Console
    from rich.table import Column, Table

    from streamdet.evaluation import tables

    # Labels are not markup, and a wide matrix must not be cut to fit the terminal.
    console = Console(markup=False, emoji=False, highlight=False, width=100_000)
    console.print(f"At a confidence of {tables.confidence(summary.threshold)}:")
    for name, value, explanation in tables.headlines(summary):
        console.print(f"  {name:<22}{value:>7}  {explanation}")
    if caution := tables.caution(summary):
        console.print(f"\n{caution}")
    for table in tables.tables(summary):
        first, *others = table.header
        grid = Table(first, *(Column(name, justify="right") for name in others), box=None)
        for row in table.rows:
            grid.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(table.note, grid, sep="\n")
