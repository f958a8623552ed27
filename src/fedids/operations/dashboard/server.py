"""The dashboard's addresses."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field, ValidationError

from fedids.errors import InputError, first_fault
from fedids.operations.alerts import silences, tables, verdicts
from fedids.operations.dashboard import pages
from fedids.operations.dashboard.access import Guard
from fedids.operations.dashboard.filters import TIME_FORM, Filters
from fedids.operations.storing.store import open_store

_NO_ALERT = "There is no such alert. It may have been pruned."


class Judgement(BaseModel):
    attack: bool | None = None
    # As the page showed them. The alert may have grown since.
    flows: int | None = Field(None, ge=0)
    priority: float | None = None


class Silencing(BaseModel):
    what: Literal["conversation", "name"] = "conversation"
    # As the page showed it. The main destination may have changed since.
    shown: str | None = None


def make_app(path: Path, token: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.middleware("http")(Guard(token))

    @app.exception_handler(InputError)
    def unusable(request: Request, error: InputError) -> Response:
        return HTMLResponse(pages.problem(str(error)), 503)

    @app.get("/")
    def overview(request: Request) -> Response:
        return _overview(path, request, host=None)

    @app.get("/hosts/{host:path}")
    def one_host(request: Request, host: str) -> Response:
        return _overview(path, request, host)

    @app.get("/alerts/{alert}")
    def one_alert(alert: str, page: Annotated[int, Query(ge=1)] = 1) -> Response:
        with _transaction(path) as db:
            html = pages.one_alert(db, alert, page)
        return HTMLResponse(html) if html else HTMLResponse(pages.problem(_NO_ALERT), 404)

    @app.get("/silences")
    def silence_list() -> Response:
        with _transaction(path) as db:
            return HTMLResponse(pages.silence_list(db))

    @app.get("/dashboard.js")
    def script() -> Response:
        return Response(
            files(__package__).joinpath("templates/dashboard.js").read_bytes(), media_type="text/javascript"
        )

    @app.put("/alerts/{alert}/verdict", status_code=204)
    def mark(alert: str, judged: Judgement) -> None:
        with _transaction(path, writing=True) as db:
            if not verdicts.mark(db, alert, judged.attack, judged.flows, judged.priority):
                raise HTTPException(404, _NO_ALERT)
            if judged.attack is not False:
                silences.remove_those_of(db, alert)

    @app.put("/alerts/{alert}/silence", status_code=204)
    def silence(alert: str, asked: Silencing) -> None:
        with _transaction(path, writing=True) as db:
            if (found := next(tables.select(db, "id = ?", alert), None)) is None:
                raise HTTPException(404, _NO_ALERT)
            offered = silences.offers(found).get(asked.what)
            if offered is None or asked.shown not in (None, offered.words()):
                raise HTTPException(409, f"That is not this alert's main {asked.what}. Look at it again.")
            silences.add(db, offered, alert)

    @app.delete("/silences/{silence}", status_code=204)
    def unsilence(silence: int) -> None:
        with _transaction(path, writing=True) as db:
            silences.remove(db, silence)

    return app


def _overview(path: Path, request: Request, host: str | None) -> Response:
    asked = {name: text for name, text in request.query_params.items() if text.strip()}
    try:
        # A host's page is its whole history.
        filters = Filters.model_validate(asked | ({"host": host, "read": "ever"} if host else {"host": None}))
    except ValidationError as error:
        name, fault = first_fault(error)
        words = f"`{name}` is not a time. {TIME_FORM}." if name in ("since", "until") else f"`{name}`: {fault}."
        return HTMLResponse(pages.problem(words), 400)
    held = request.query_params.getlist("held")[: pages.PAGE_ALERTS]
    with _transaction(path) as db:
        return HTMLResponse(pages.overview(db, filters, held))


@contextmanager
def _transaction(path: Path, writing: bool = False) -> Iterator[sqlite3.Connection]:
    """Reading takes one too, so that the parts of a page agree while alerts arrive."""
    with open_store(path) as store, store.db as db:
        db.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        yield db
