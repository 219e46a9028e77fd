"""`streamdet evaluate`"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.errors import InputError

if TYPE_CHECKING:
    from streamdet.evaluation.run import Evaluation
    from streamdet.labels import Example


def evaluate(
    bank: Annotated[Path, typer.Argument(metavar="BANK", help="The bank to judge.")],
    labels: Annotated[
        Path, typer.Argument(metavar="LABELS", help="Labelled pictures that it was not trained on.")
    ],
    images: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the labels' pictures are.")
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the figures and every mistake as JSON.")
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page with curves and every mistake."),
    ] = None,
    min_confidence: Annotated[
        float | None, typer.Option(help="Judge at this threshold in place of the bank's.")
    ] = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="No screening.")] = False,
) -> None:
    """Measure a bank's recall, false alarms, confusion and peak error."""
    import json
    import sys

    from streamdet import Bank, Detector
    from streamdet.cli._streams import print_line, say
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
    evaluation = run.evaluate(
        detector,
        _tracked(announced(read, say), "Evaluating"),
        min_confidence,
        again=lambda: _tracked(read.again(), "Trying other thresholds"),
    )
    # The report goes first, as printing ends the command if its reader, such as `head`, has gone.
    try:
        if report:
            from streamdet.evaluation.report import render_report

            page = render_report(evaluation, detector.bank, bank.name, labels.absolute().name)
            _write(report, page)
            say(f"Wrote {report}")
    finally:
        text = json.dumps(evaluation.as_map(), indent=2) if as_json else _text(evaluation)
        print_line(text.encode(sys.stdout.encoding, "backslashreplace"))


def _tracked(examples: Iterable["Example"], doing: str) -> Iterable["Example"]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(examples, doing, console=console, transient=True, disable=not console.is_terminal)


def _write(report: Path, page: str) -> None:
    try:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(f"{report}: cannot write the report ({error.strerror})") from error


def _text(evaluation: "Evaluation") -> str:
    from rich.console import Console
    from rich.table import Column, Table

    from streamdet.evaluation import tables

    summary = evaluation.summary
    # Labels are not markup, and a wide matrix must not be cut to fit the terminal.
    console = Console(markup=False, emoji=False, highlight=False, width=100_000)
    console.begin_capture()
    console.print(f"At a min_confidence of {tables.current_threshold(summary)}:")
    for name, value, explanation in tables.headlines(summary):
        console.print(f"  {name:<22}{value:>7}  {explanation}")
    for caution in evaluation.cautions:
        console.print(f"\n{caution}")
    for table in tables.tables(summary):
        first, *others = table.header
        grid = Table(first, *(Column(name, justify="right") for name in others), box=None)
        for row in table.rows:
            grid.add_row(*row)
        console.print(f"\n{table.title}", style="bold")
        console.print(table.note, grid, sep="\n")
    if evaluation.mistakes:
        mistakes = tables.counted(len(evaluation.mistakes), "mistake")
        console.print(f"\n{mistakes}: --report FILE.html and --json list every one.")
    return console.end_capture().rstrip("\n")
