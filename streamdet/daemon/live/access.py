"""The token that guards the live page. A link carries it once, and a cookie from then on."""

import hashlib
import os
import re
import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile

from streamdet.daemon.http import Request, Response, Route
from streamdet.logs import log

_COOKIE_LIFE_S = 365 * 86_400
_REFUSAL = (
    b"The live page shows sensor imagery, so it needs a token.\n"
    b"Open the link in the daemon's log, which ends in /?token=...\n"
)


def load_token(path: Path) -> str:
    """The token kept in `path`, made on first use; failing that, one for this run alone."""
    fresh = secrets.token_hex(24)
    try:
        if not path.exists():
            _create(path, fresh)
        return _read(path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        log.warning(
            "cannot use %s (%s), so the live page's link lasts only until a restart", path, cause
        )
        return fresh


def _create(path: Path, token: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=path.parent) as draft:  # only its owner can read it
        draft.write(f"{token}\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):  # another daemon was first, and the two share its token
            os.link(draft.name, path)


def _read(path: Path) -> str:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_mode & 0o077:
            raise ValueError("others can read or change it; delete it to get a new token")
        token = file.read(1024).strip()
    if not re.fullmatch(rb"[\w-]{16,256}", token):
        raise ValueError("a token is 16 to 256 letters and digits; delete it to get a new one")
    return token.decode()


def guarded(route: Route, token: str) -> Route:
    """`route`, for those who have the token."""
    # Browsers share cookies among a host's ports, so each token needs a name of its own.
    cookie = f"streamdet-{hashlib.sha256(token.encode()).hexdigest()[:8]}={token}"
    keep = {"Set-Cookie": f"{cookie}; Max-Age={_COOKIE_LIFE_S}; HttpOnly; SameSite=Lax"}

    def serve(request: Request) -> Response:
        if _equal(request.query.get("token", ""), token):
            response = route(request)
            return replace(response, headers={**response.headers, **keep})
        # Not SimpleCookie, which gives up at the first odd cookie of any other program.
        sent = ";".join(request.headers.get_all("Cookie", [])).split(";")
        if any(_equal(entry.strip(), cookie) for entry in sent):
            return route(request)
        return Response(_REFUSAL, 403)

    return serve


def _equal(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)
