import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedids.errors import InputError
from fedids.operations.responding import blocking
from fedids.operations.responding.blocking import NOBODY, BlockList
from tests.namespace import loopback_only
from tests.watching import detect, header_and_lines, mark, stored, table, today, with_source

FORMAT_1 = """add table inet fedids
add set inet fedids blocked4 { type ipv4_addr; flags timeout; }
flush set inet fedids blocked4
add element inet fedids blocked4 { 192.0.2.1 timeout 60s }
add element inet fedids blocked4 { 192.0.2.2 timeout 3600s }
add set inet fedids blocked6 { type ipv6_addr; flags timeout; }
flush set inet fedids blocked6
"""


def update(path, owner, *hosts, seconds=100):
    BlockList(path).update(owner, dict.fromkeys(hosts, time.time() + seconds), lambda host: True)
    return path.read_text().split()


def test_block_lists_are_written(rules, tmp_path):
    plain, nft = tmp_path / "blocked.txt", tmp_path / "blocked.nft"
    for _ in range(2):
        detect(today(), "--response", rules("[[block]]"), "--block-list", plain, "--block-list", nft)
    assert (hosts := plain.read_text().split()) and set(hosts) <= set(table(today())["src"])
    assert all(f"add element inet fedids blocked4 {{ {host} timeout 3" in nft.read_text() for host in hosts)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine.txt", "10.1.1.7\n"),
        ("mine.txt", "203.0.113.9\n# the printer\n"),
        ("mine.nft", "add table inet fedids\nadd chain inet fedids input\n"),
        ("mine.nft", FORMAT_1 + "add chain inet fedids input\n"),
    ],
)
def test_an_operators_file_is_never_replaced(rules, tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="is not a block list"):
        detect(today(), "--response", rules("[[block]]"), "--block-list", path)
    assert path.read_text() == text


def test_a_list_that_was_edited_is_not_replaced_until_it_is_deleted(tmp_path):
    update(path := tmp_path / "list", NOBODY, "192.0.2.1")
    path.write_text("192.0.2.1\n192.0.2.200\n")
    with pytest.raises(InputError, match="as fedids left it"):
        update(path, NOBODY, "192.0.2.2")
    path.unlink()
    assert update(path, NOBODY, "192.0.2.2") == ["192.0.2.2"]


def test_entries_stay_until_they_expire_or_are_allowed(rules, tmp_path):
    path, other = tmp_path / "list", with_source(tmp_path / "log", "10.9.9.9")
    update(path, NOBODY, "192.0.2.1", seconds=0.001)
    for log in (today(), other):
        detect(log, "--response", rules("[[block]]\neven_if_forged = true"), "--block-list", path)
    assert {"10.1.1.7", "10.9.9.9"} <= set(path.read_text().split()) and "192.0.2.1\n" not in path.read_text()
    detect(other, "--response", rules('allow = "10.1.1.7"\n[[block]]'), "--block-list", path)
    assert "10.1.1.7" not in path.read_text().split()


def test_a_false_verdict_takes_a_source_off_the_list(rules, tmp_path):
    arguments = today(), "--response", rules("[[block]]"), "--block-list", tmp_path / "list", "--store", tmp_path
    detect(*arguments)
    first, *others = (tmp_path / "list").read_text().split()
    for alert in stored(tmp_path):
        if alert.src == first:
            mark(tmp_path, alert.id, False)
    detect(*arguments)
    assert (tmp_path / "list").read_text().split() == others


def test_several_owners_fill_one_list_at_once(tmp_path):
    def fill(owner):
        for number in range(10):
            update(tmp_path / "list", str(owner), f"10.0.{owner}.{number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fill, range(4)))
    assert (tmp_path / "list").read_text().split() == [f"10.0.{owner}.9" for owner in range(4)]


def test_a_kill_between_the_record_and_the_list_does_no_harm(tmp_path, monkeypatch):
    update(path := tmp_path / "list", "owner", "192.0.2.1")
    write = blocking.write_atomically
    with monkeypatch.context() as patch:
        patch.setattr(blocking, "write_atomically", lambda file, text: file == path or write(file, text))
        update(path, "owner", "192.0.2.2")
    assert update(path, "owner", "192.0.2.3") == ["192.0.2.3"]


def test_a_link_to_the_list_stays_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to("list")
    assert update(link, "owner", "192.0.2.1") == ["192.0.2.1"]
    assert link.is_symlink()


def test_a_script_of_format_1_is_taken_over_with_its_unexpired_entries(tmp_path):
    (path := tmp_path / "list.nft").write_text(FORMAT_1)
    os.utime(path, (time.time() - 600,) * 2)
    words = update(path, NOBODY, "2001:db8::1")
    assert "192.0.2.1" not in words and {"192.0.2.2", "2001:db8::1"} <= set(words)


@pytest.mark.parametrize(
    ("ending", "listed"),
    [
        # A SYN, an ACK with a guessed number and a reset, which anybody can send in another's name.
        ("0\t0\tRSTO\t0\tShAR\t3\t120\t1\t44", []),
        # The same with data, which the responder never takes.
        ("500\t0\tRSTO\t0\tShADR\t4\t660\t1\t44", []),
        ("500\t900\tSF\t0\tShADadFf\t6\t740\t5\t1100", ["198.51.100.200"]),
    ],
)
def test_only_a_real_exchange_gets_a_source_listed(rules, tmp_path, ending, listed):
    start = "\tC\t198.51.100.200\t4000\t10.1.0.4\t22\ttcp\t-\t0.1\t"
    lines = (f"{1_736_150_400 + number / 10:.6f}{start}{ending}\n" for number in range(300))
    (log := tmp_path / "conn.log").write_text("".join([header_and_lines()[0], *lines]))
    alerts = table(log, "--max-fpr", 0.5, "--response", rules("[[block]]"), "--block-list", tmp_path / "list")
    assert alerts["flows"].max() >= 10
    assert (tmp_path / "list").read_text().split() == listed


@pytest.mark.skipif(not shutil.which("nft"), reason="nftables is not installed")
def test_nftables_loads_the_list_and_keeps_the_operators_own_chain(tmp_path):
    def nft(*arguments):
        return subprocess.check_output(["nft", *map(str, arguments)], text=True)

    path = tmp_path / "blocked.nft"
    with loopback_only():
        update(path, "one", "192.0.2.1", "2001:db8::1")
        nft("-f", path)
        nft("add chain inet fedids own; add rule inet fedids own ip saddr @blocked4 drop")
        update(path, "one", "192.0.2.2", "2001:db8::1", seconds=400 * 86400)
        nft("-f", path)
        table = nft("list table inet fedids")
        nft("delete table inet fedids")
    assert "192.0.2.2 timeout 400d" in table and "2001:db8::1 timeout" in table and "@blocked4 drop" in table
    assert "192.0.2.1" not in table
