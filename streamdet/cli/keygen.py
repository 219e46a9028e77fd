"""`streamdet keygen`: make a CURVE key pair."""

import os
from pathlib import Path
from typing import Annotated

import typer

from streamdet.errors import InputError


def keygen(
    name: Annotated[Path, typer.Argument(help="The files' name, such as keys/camera.")],
) -> None:
    """Write a CURVE key pair: NAME.key to hand out, and NAME.key_secret to keep."""
    import zmq.auth

    public, secret = Path(f"{name}.key"), Path(f"{name}.key_secret")
    if not name.name:
        raise InputError(f"{name} is a folder; give a name for the files, such as keys/camera")
    for path in (public, secret):
        if os.path.lexists(path):
            raise InputError(f"{path} exists; remove it or choose another name")
    try:
        name.parent.mkdir(parents=True, exist_ok=True)
        umask = os.umask(0o077)  # the secret is never readable by others, even for a moment
        try:
            zmq.auth.create_certificates(name.parent, name.name)
        finally:
            os.umask(umask)
        public.chmod(0o666 & ~umask)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}") from error
    typer.echo(f"{public}\n{secret}")
