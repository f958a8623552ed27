import itertools
import ssl
import time
from email.utils import formatdate

import pytest

from fedids.errors import InputError
from fedids.operations.alerts.alert import Alert
from fedids.operations.delivery import outbox, receiver
from fedids.operations.delivery.receiver import Failure
from fedids.operations.delivery.sender import Sender
from fedids.operations.delivery.webhook import Webhook, read_headers
from fedids.operations.storing.store import open_store
from tests.operations.receiving import receiving
from tests.watching import clean_counts, detect, today


def webhook(url):
    return Webhook(url, lambda alert: f'"{alert.id}"', {}, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))


def test_every_alert_arrives_once_and_in_order_despite_failures(hook):
    hook.replies = iter([503, 429, 200, 500, "hang up", 307, 200, 401])
    detect(today(), "--webhook", hook.url)
    assert hook.ids == list(clean_counts())


def test_running_again_after_a_failure_sends_only_what_is_missing(hook, tmp_path):
    arguments = today(), "--webhook", hook.url, "--store", tmp_path / "alerts.sqlite"
    hook.replies = itertools.chain([200, 400, 200], itertools.repeat(503))
    with pytest.raises(InputError, match=f"did not take {len(clean_counts()) - 2} alerts: status 503"):
        detect(*arguments)
    hook.replies = iter(())
    for _ in range(2):
        detect(*arguments)
        assert sorted(hook.ids) == sorted(clean_counts())


def test_a_receiver_that_is_added_later_gets_the_alerts_of_the_log(hook, tmp_path):
    detect(today(), "--store", tmp_path)
    detect(today(), "--store", tmp_path, "--webhook", hook.url, "--sensor", "gate")
    assert hook.ids == list(clean_counts())


def test_retry_after_is_obeyed_and_is_no_failure(hook):
    hook.replies = iter([(429, "0.05")] * 6)
    detect(today(), "--webhook", hook.url)
    times = [moment for moment, _ in hook.tries[:7]]
    assert min(later - earlier for earlier, later in itertools.pairwise(times)) >= 0.05
    assert hook.ids == list(clean_counts())


def test_retry_after_may_be_a_date_or_nonsense(hook):
    hook.replies = iter([(503, formatdate(time.time() + 1000, usegmt=True)), (503, "soon"), (503, "-5")])
    target, waits = webhook(hook.url), []
    for _ in range(3):
        with pytest.raises(Failure) as failure:
            target.send(["{}"])
        waits.append(failure.value.wait)
    target.close()
    assert waits == [pytest.approx(950, abs=50), None, None]


def test_a_receiver_that_asks_for_an_hour_does_not_hold_the_command(hook):
    hook.replies = itertools.repeat((429, "3600"))
    with pytest.raises(InputError, match="did not take"):
        detect(today(), "--webhook", hook.url)
    assert len(hook.tries) == 1


def test_a_dripping_reply_hangs_nothing(hook, monkeypatch):
    monkeypatch.setattr(receiver, "DEADLINE_SECONDS", 1.5)
    hook.replies = iter(["drip body", "drip headers"])
    detect(today(), "--webhook", hook.url)
    assert hook.ids == list(clean_counts())


def test_two_senders_on_one_store_send_each_alert_once(hook, tmp_path):
    with open_store(tmp_path, create=True) as store:
        senders = [Sender(webhook(hook.url), store.path) for _ in range(2)]
        for number in range(60):
            with store.writing():
                outbox.add(store.db, senders[0].receiver, [Alert(str(number), 0, "scan", None)])
            time.sleep(0.003)
        assert [sender.finish(store) for sender in senders] == [None, None]
    assert hook.events == list(map(str, range(60)))


def test_waiting_alerts_go_to_a_followers_new_address_unless_another_follower_has_the_old(tmp_path):
    old, new = webhook("http://127.0.0.1/old"), webhook("http://127.0.0.1/new")
    with open_store(tmp_path, create=True) as store, store.writing():
        outbox.add(store.db, old, [Alert("a", 0, "scan", None)])
        assert [outbox.redirect(store.db, log, old) for log in ("one", "one", "two")] == [0, 0, 0]
        assert [outbox.redirect(store.db, log, new) for log in ("one", "two")] == [0, 1]
        assert list(outbox.oldest(store.db, new.target, 9).values()) == ['"a"']


def test_secrets_come_from_files_and_the_environment_and_are_not_stored(hook, tmp_path, monkeypatch):
    monkeypatch.setenv("FEDIDS_WEBHOOK_TOKEN", "secret-1")
    monkeypatch.setenv("KEY", "secret-2")
    (tmp_path / "headers").write_text("\ufeffX-File: secret-3\r\n\r\n")
    headers = "--webhook-header", "X-Key: id ${KEY}", "--webhook-header", f"@{tmp_path / 'headers'}"
    detect(today(), "--webhook", f"{hook.url}secret-4", *headers, "--store", tmp_path)
    got = hook.tries[0][1]
    assert (got["Authorization"], got["X-Key"], got["X-File"]) == ("Bearer secret-1", "id secret-2", "secret-3")
    assert len({headers["Idempotency-Key"] for _, headers in hook.tries}) == len(hook.tries)
    assert b"secret" not in (tmp_path / "alerts.sqlite").read_bytes()
    (tmp_path / "token").write_text("from-file\n")
    assert read_headers([], tmp_path / "token") == {"authorization": "Bearer from-file"}
    assert read_headers(["Authorization: Splunk x"], None) == {"authorization": "Splunk x"}


@pytest.mark.parametrize("line", ["secret", "X: secret\r\nY: z", "X Y: secret", "X: secret\u00e9", "X: ${UNSET_NAME}"])
def test_a_bad_header_is_refused_and_not_shown(line):
    with pytest.raises(InputError, match="header") as error:
        read_headers([line], None)
    assert "secret" not in str(error.value)


def test_https_needs_a_trusted_certificate(certificates, quick_retries):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "both.pem")
    with receiving(context) as hook:
        with pytest.raises(InputError, match="certificate verify failed"):
            detect(today(), "--webhook", hook.url)
        detect(today(), "--webhook", hook.url, "--tls-ca", certificates / "cert.pem")
    assert hook.ids == list(clean_counts())
