"""Shows training's progress, and the regions that it took for unlabelled targets."""

import sys
from pathlib import Path
from typing import Self

from rich import progress
from rich.console import Console

from streamdet.evaluation.portrait import contact_sheet, save_png
from streamdet.training.progress import Progress, Suspect

_MOST_SHOWN = 24


class ConsoleProgress(Progress):
    """A bar on a terminal, and in a log a line for each step and each tenth of the work."""

    def __init__(self) -> None:
        self._bar = progress.Progress(
            progress.TextColumn("{task.description:<30}"),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("", total=1)
        self._said = "", 0
        self._suspects: list[Suspect] = []

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def step(self, doing: str, done: float) -> None:
        self._bar.update(self._task, description=doing, completed=done)
        if self._bar.disable and (doing, int(10 * done)) != self._said:
            print(f"{done:4.0%} {doing}", file=sys.stderr)
        self._said = doing, int(10 * done)

    def suspect(self, suspect: Suspect) -> None:
        self._suspects.append(suspect)

    def show_suspects(self, picture: Path) -> None:
        if not self._suspects:
            return
        shown = self._suspects[:_MOST_SHOWN]
        save_png(picture, contact_sheet([(str(i), s.pixels) for i, s in enumerate(shown, 1)]))
        print(
            f"Regions with no label that score like targets: {len(self._suspects)}. Look at "
            f"{picture}, and label them as targets or as confusers:",
            file=sys.stderr,
        )
        for i, s in enumerate(shown, 1):
            print(
                f"{i:4}. {s.name} at x={s.x:.0f} y={s.y:.0f}, score {s.score:.2f}", file=sys.stderr
            )
