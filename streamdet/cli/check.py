"""`streamdet check`: validate a config."""

from pathlib import Path
from typing import Annotated

import typer


def check(config: Annotated[Path, typer.Argument(help="The config file.")]) -> None:
    """Validate a config, with its banks, masks and keys, without opening a socket."""
    from streamdet.config.loading import load_config

    loaded = load_config(config)
    typer.echo(f"{config}: valid")
    for name, entry in loaded.banks.items():
        typer.echo(f"bank {name}: {entry.bank.content_hash}, finds {', '.join(entry.bank.labels)}")
    for item in loaded.inputs:
        notes = [
            f"{item.socket} {'bound to' if item.bind else 'connected to'} "
            + ", ".join(item.bind or item.connect),
            f"format {item.format}",
            f"banks {', '.join(item.banks or loaded.banks)}",
        ]
        if item.mask is not None:
            notes.append(f"the mask's black hides {1 - item.mask.mean():.0%} of the frame")
        typer.echo(f"input {item.name}: {'; '.join(notes)}")
