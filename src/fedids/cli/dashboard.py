import logging
import os
import re
import secrets
import socket
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedids.errors import InputError, first_fault

Store = Annotated[Path, Argument(metavar="RUN|STORE", help="An alert store, or the run that holds it.")]
_TOKEN_VARIABLE = "FEDIDS_DASHBOARD_TOKEN"
log = logging.getLogger("fedids")


def dashboard(
    store: Store,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 8470,
    no_token: Annotated[bool, Option("--no-token", help="Let every user of this machine in.")] = False,
) -> None:
    """Work through alerts in a browser on this machine, and mark them true or false."""
    import uvicorn

    from fedids.operations.dashboard.server import make_app
    from fedids.operations.storing.store import open_store

    token = None if no_token else _token()
    with open_store(store) as opened:
        path = opened.path
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
    with listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/" + (f"?token={token}" if token else "")
        log.info("The dashboard is at %s until you press Ctrl-C.", address)
        config = uvicorn.Config(make_app(path, token), log_level="warning", proxy_headers=False)
        uvicorn.Server(config).run([listener])


def report(
    store: Store,
    out: Annotated[Path, Option(metavar="FILE", help="The HTML file to write.")],
    since: Annotated[str | None, Option(metavar="TIME", help="Such as 2025-01-06 or 2025-01-06T09:00, in UTC.")] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="The first moment that is left out.")] = None,
) -> None:
    """Write the alerts of a period as one HTML file."""
    from pydantic import ValidationError

    from fedids.files import write_atomically
    from fedids.operations.dashboard import pages
    from fedids.operations.dashboard.filters import TIME_FORM, Filters
    from fedids.operations.storing.store import open_store

    try:
        filters = Filters.model_validate({"since": since, "until": until, "read": "ever"})
    except ValidationError as error:
        name = first_fault(error)[0]
        raise InputError(f"--{name} is not a time. {TIME_FORM}.") from error
    if filters.faults():
        raise InputError("--since must come before --until.")
    if out.exists() and b"<title>fedids alerts</title>" not in _start(out):
        raise InputError(f"{out} exists and is not a report of alerts. Choose another file for --out.")
    with open_store(store) as opened:
        # One transaction, so that the parts agree while alerts arrive.
        opened.db.execute("BEGIN")
        write_atomically(out, pages.report(opened.db, filters))
    log.info("Wrote %s.", out)


def _token() -> str:
    """From the environment, where other users cannot read it as they can a command line."""
    token = os.environ.get(_TOKEN_VARIABLE) or secrets.token_hex(24)
    if not re.fullmatch(r"[\w-]{16,200}", token, re.ASCII):
        raise InputError(f"{_TOKEN_VARIABLE} takes 16 to 200 letters, digits, - and _. Try `openssl rand -hex 24`.")
    return token


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)
