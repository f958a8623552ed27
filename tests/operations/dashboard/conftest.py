import socket
import threading
from contextlib import contextmanager

import pytest
import uvicorn

from fedids.operations.dashboard.server import make_app
from fedids.operations.storing.store import open_store
from tests.operations.alerts.making import FIELDS_TEXT, keep

TOKEN = "a-token-for-tests"


class Desk:
    """A store, filled without a detector."""

    def __init__(self, path):
        self.path = path
        self.app = make_app(path, TOKEN)
        with self.writing() as db:
            db.execute("INSERT INTO streams (stream, sensor, fields) VALUES (1, 'sensor', ?)", [FIELDS_TEXT])

    @contextmanager
    def writing(self):
        with open_store(self.path, create=True) as store, store.writing():
            yield store.db

    def raise_alerts(self, flows, **options):
        with self.writing() as db:
            return keep(db, flows, **options)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "alerts.sqlite")


@pytest.fixture
def url(desk):
    server = uvicorn.Server(uvicorn.Config(desk.app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def page(browser, url):
    """It has the token's cookie. It may raise no error and ask no other server."""
    with browser.new_context(viewport={"width": 1280, "height": 900}, base_url=url) as context:
        context.set_default_timeout(60_000)
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith((url, "file:")) or faults.append(request.url))
        page.goto(f"/?token={TOKEN}")
        yield page
    assert not faults
