"""What sensors write: Zeek, Suricata, nfdump, Argus, and NFStream for captures."""

import re

import polars as pl
from polars import col

from fedids.flows.formats.declare import (
    ADDRESS,
    BYTES,
    ETHERNET_HEADER,
    FLAG_BITS,
    ID,
    LABEL,
    NUMBER,
    PACKETS,
    PORT,
    PROTOCOL,
    SECONDS,
    TIME,
    Column,
    Format,
    counts,
    directions,
    each,
    endpoints,
    has,
    tcp,
    unused,
    words,
)

CONN_STATE = words("s0 s1 sf rej s2 s3 rsto rstr rstos0 rstrh sh shr oth")
_STATES_WITH = {"syn": "s0 s1 sf rej s2 s3 rsto rstr rstos0 rstrh sh shr", "fin": "sf s2 s3 sh shr"}
_STATES_WITH["rst"] = "rej rsto rstr rstos0 rstrh"
# Zeek writes what the originator did in upper case, and what the responder did in lower case.
_HISTORY = {"orig_syn": "S", "resp_synack": "h", "orig_ack": "A", "orig_data": "D", "resp_data": "d"}
_HISTORY |= {"orig_fin": "F", "resp_fin": "f", "orig_rst": "R", "resp_rst": "r"}


def conn_state_has(flag: str) -> pl.Expr:
    return col("conn_state").is_in(_STATES_WITH[flag].split())


def argus_state_has(state: str, flag: str) -> pl.Expr:
    """Argus writes either each side's flags, as in SPA_FSA, or the name of the last state."""
    named = {"syn": "req|acc|con|est|fin|clo|rst", "fin": "fin|clo", "rst": "rst"}[flag]
    return col(state).str.contains(f"^({named})$|{flag[0]}.*_|_.*{flag[0]}")


def _history(letters: str) -> pl.Expr:
    return col("history").str.contains(f"[{letters}]").fill_null(False)


ZEEK = Format(
    "Zeek conn",
    "zeek",
    {
        "ts": TIME,
        **each(ID, "uid, tunnel_parents, community_id, _node_name, _path, _write_ts, _system_name, vlan, inner_vlan"),
        **each(ADDRESS, "id.orig_h, id.resp_h, orig_l2_addr, resp_l2_addr"),
        **each(PORT, "id.orig_p, id.resp_p"),
        "proto": PROTOCOL,
        "service": words("dns http ssl ssh dhcp ntp smtp ftp irc smb krb dce_rpc rdp sip snmp quic,ssl"),
        "duration": SECONDS,
        **each(BYTES, "orig_bytes, resp_bytes, missed_bytes, orig_ip_bytes, resp_ip_bytes"),
        **each(PACKETS, "orig_pkts, resp_pkts"),
        "conn_state": CONN_STATE,
        "history": Column("text"),
        **each(unused("says where the sensor stands, not what the flow did"), "local_orig, local_resp"),
        "ip_proto": unused("repeats proto"),
    },
    derived={f"history.{name}": _history(letter) for name, letter in _HISTORY.items()},
    shared={
        # Zeek sets no duration for a flow of one packet.
        "duration": col("duration").fill_null(0),
        "protocol": col("proto"),
        **counts("orig_pkts", "resp_pkts", "orig_ip_bytes", "resp_ip_bytes"),
        **tcp(lambda flag: _history({"syn": "SsHh", "fin": "Ff", "rst": "Rr"}[flag])),
    },
    about={
        **endpoints("id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "ts"),
        "handshake": _history("S") & _history("h") & _history("A"),
    },
    unset=(
        *("service", "duration", "orig_bytes", "resp_bytes", "conn_state", "missed_bytes", "history"),
        *("orig_pkts", "orig_ip_bytes", "resp_pkts", "resp_ip_bytes"),
    ),
    labels=("label", "detailedlabel"),
    sensor=True,
)


def _eve_flags(name: str) -> pl.Expr:
    return col(f"tcp.tcp_flags{name}").str.to_integer(base=16, strict=False).fill_null(0)


_EVE_COLUMNS = {
    "event_type": Column("word"),
    **each(TIME, "timestamp, flow.start, flow.end"),
    **each(ID, "flow_id, in_iface, host, community_id, pcap_cnt"),
    **each(ADDRESS, "src_ip, dest_ip"),
    **each(PORT, "src_port, dest_port"),
    "proto": PROTOCOL,
    "app_proto": words("failed dns http tls ssh dhcp ntp smtp ftp smb krb5 dcerpc rdp sip snmp quic"),
    "duration": SECONDS,
    **each(PACKETS, "flow.pkts_toserver, flow.pkts_toclient"),
    **each(BYTES, "flow.bytes_toserver, flow.bytes_toclient"),
    "flow.state": words("new established closed bypassed"),
    **each(Column("text"), "tcp.tcp_flags, tcp.tcp_flags_ts, tcp.tcp_flags_tc"),
    **each(LABEL, "flow.alerted, alert.severity"),
}
SURICATA = Format(
    "Suricata EVE",
    "suricata",
    _EVE_COLUMNS,
    fill={"duration": (col("flow.end") - col("flow.start")).round(6)},
    derived={
        f"tcp.tcp_flags{side}.{flag}": has(_eve_flags(side), flag)
        for side in ("_ts", "_tc")
        for flag in ("syn", "ack", "psh", "fin", "rst")
    },
    shared={
        "duration": col("duration"),
        "protocol": col("proto"),
        **counts(
            "flow.pkts_toserver", "flow.pkts_toclient", "flow.bytes_toserver", "flow.bytes_toclient", ETHERNET_HEADER
        ),
        **tcp(lambda flag: has(_eve_flags(""), flag)),
    },
    about={
        **endpoints("src_ip", "src_port", "dest_ip", "dest_port", "flow.start"),
        "handshake": has(_eve_flags("_ts"), "syn", "ack") & has(_eve_flags("_tc"), "syn", "ack"),
    },
    only=col("event_type") == "flow",
    # Which keys the first events have says nothing about the later ones.
    unset=(
        *(name for name, column in _EVE_COLUMNS.items() if column is not ID and name != "duration"),
        *("flow_id", "alert.category", "alert.signature"),
    ),
    labels=("alert.category", "alert.signature"),
    sensor=True,
)


def _nfdump_has(flag: str) -> pl.Expr:
    return col("flg").str.contains(flag[0], literal=True).fill_null(False)


NFDUMP = Format(
    "nfdump",
    "nfdump",
    {
        **each(TIME, "ts|first|t_first|firstSeen, te|last|t_last|lastSeen, tr|received"),
        "td|duration": SECONDS,
        **each(ADDRESS, "sa|srcAddr|src4_addr|src6_addr, da|dstAddr|dst4_addr|dst6_addr"),
        **each(PORT, "sp|srcPort, dp|dstPort"),
        "pr|proto": PROTOCOL,
        "flg|tcp_flags|flags": Column("word"),
        **each(PACKETS, "ipkt|in_packets|packets, opkt|out_packets"),
        **each(BYTES, "ibyt|in_bytes|bytes, obyt|out_bytes"),
        **each(
            unused("describes the exporter or the route"),
            """type, sampled, export_sysid, flows, fwd|fwd_status, stos|src_tos, dtos|dst_tos, in|input_snmp,
            out|output_snmp, sas|src_as, das|dst_as, smk|src_mask, dmk|dst_mask, dir|direction, nh|ip4_next_hop, nhb,
            ra|ip4_router, label""",
        ),
    },
    marks=("ipkt", "ibyt", "firstseen", "in_packets"),
    fill={"td": (col("te") - col("ts")).round(3)},
    derived={f"flg.{flag}": _nfdump_has(flag) for flag in FLAG_BITS},
    shared={"duration": col("td"), "protocol": col("pr"), **counts("ipkt", "opkt", "ibyt", "obyt")}
    | tcp(_nfdump_has, "pr"),
    about=endpoints("sa", "sp", "da", "dp", "ts"),
    unset=("src4_addr", "src6_addr", "dst4_addr", "dst6_addr", "src_port", "dst_port", "tcp_flags"),
    replies=("opkt", "obyt"),
    sensor=True,
)


def _ctu_label(label: str) -> str:
    """The CTU-13 captures have labels such as flow=From-Botnet-V42-UDP-DNS."""
    found = re.match(r"flow=.*?(Background|Normal|Botnet)", label)
    return found[1] if found else label


ARGUS = Format(
    "Argus",
    "argus",
    {
        **each(TIME, "StartTime, LastTime"),
        "Dur": SECONDS,
        "Proto": PROTOCOL,
        **each(ADDRESS, "SrcAddr, DstAddr"),
        **each(PORT, "Sport, Dport"),
        "Dir": words("-> <-> <- ?> <?> <? who"),
        "State": Column("word"),
        **each(NUMBER, "sTos, dTos"),
        **each(PACKETS, "TotPkts, SrcPkts, DstPkts"),
        **each(BYTES, "TotBytes, SrcBytes, DstBytes"),
    },
    fill={"DstPkts": col("TotPkts") - col("SrcPkts"), "DstBytes": col("TotBytes") - col("SrcBytes")},
    derived={f"State.{flag}": argus_state_has("State", flag) & (col("Proto") == "tcp") for flag in _STATES_WITH},
    shared={
        "duration": col("Dur"),
        "protocol": col("Proto"),
        **directions(col("SrcPkts"), col("DstPkts"), col("SrcBytes"), col("DstBytes"), ETHERNET_HEADER),
        "packets": col("TotPkts"),
        "ip_bytes": col("TotBytes") - ETHERNET_HEADER * col("TotPkts"),
        **tcp(lambda flag: argus_state_has("State", flag), "Proto"),
    },
    about={
        **endpoints("SrcAddr", "Sport", "DstAddr", "Dport", "StartTime"),
        "answered": col("DstBytes") > 0,
        "handshake": col("State").str.contains("s.*a.*_.*s.*a"),
    },
    only=col("Proto").ne_missing("man"),
    labels=("Label",),
    relabel=_ctu_label,
    sensor=True,
)

_SIDES = ("src2dst", "dst2src")
_STATISTICS = ("min", "mean", "stddev", "max")
CAPTURE = Format(
    "packet capture",
    "nfstream",
    {
        "bidirectional_first_seen_ms": Column("number", reason=TIME.reason),
        **each(ADDRESS, "src_ip, dst_ip"),
        **each(PORT, "src_port, dst_port"),
        "protocol": PROTOCOL,
        **{f"{side}_duration_ms": Column("number", "ms") for side in ("bidirectional", *_SIDES)},
        **{f"{side}_packets": PACKETS for side in _SIDES},
        **{f"{side}_bytes": BYTES for side in _SIDES},
        **{f"{side}_{statistic}_ps": BYTES for side in _SIDES for statistic in _STATISTICS},
        **{f"{side}_{statistic}_piat_ms": Column("number", "ms") for side in _SIDES for statistic in _STATISTICS},
        **{f"{side}_{flag}_packets": PACKETS for side in _SIDES for flag in FLAG_BITS},
    },
    shared={
        "duration": col("bidirectional_duration_ms") / 1000,
        "protocol": col("protocol"),
        **counts("src2dst_packets", "dst2src_packets", "src2dst_bytes", "dst2src_bytes"),
        **tcp(lambda flag: col(f"src2dst_{flag}_packets") + col(f"dst2src_{flag}_packets") > 0),
    },
    about={
        **endpoints("src_ip", "src_port", "dst_ip", "dst_port"),
        "start": col("bidirectional_first_seen_ms") / 1000,
        "handshake": pl.all_horizontal(col(f"{side}_{flag}_packets") > 0 for side in _SIDES for flag in ("syn", "ack")),
    },
    sensor=True,
)
