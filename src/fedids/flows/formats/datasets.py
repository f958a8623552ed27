"""UNSW-NB15, and the University of Queensland's NetFlow data sets."""

import polars as pl
from polars import col

from fedids.flows.formats.argus import state_has
from fedids.flows.formats.declare import (
    ADDRESS,
    BYTES,
    ID,
    NUMBER,
    PACKETS,
    PORT,
    PROTOCOL,
    SECONDS,
    TIME,
    Column,
    Format,
    bits,
    counts,
    each,
    endpoints,
    has,
    leak,
    outcome,
    own_categories,
    tcp,
    words,
)

_MILLISECONDS = Column("number", "ms")


UNSW_NB15 = Format(
    "UNSW-NB15",
    "unsw-nb15",
    {
        "id": leak("an identifier, which gives the class away"),
        **each(ADDRESS, "srcip, dstip"),
        **each(PORT, "sport, dsport"),
        **each(TIME, "stime, ltime"),
        "proto": words("tcp udp icmp arp ospf sctp unas any gre igmp"),
        "service": words("dns http smtp ftp ftp-data pop3 ssh ssl snmp dhcp radius irc"),
        "state": words("fin int con req acc rst clo eco"),
        **each(SECONDS, "dur, tcprtt, synack, ackdat"),
        **each(PACKETS, "spkts, dpkts, sloss, dloss"),
        **each(BYTES, "sbytes, dbytes, smean|smeansz, dmean|dmeansz, response_body_len|res_bdy_len, swin, dwin"),
        "rate": Column("number", "packets/s"),
        **each(Column("number", "bits/s"), "sload, dload"),
        **each(_MILLISECONDS, "sinpkt|sintpkt, dinpkt|dintpkt, sjit, djit"),
        **each(
            NUMBER,
            """sttl, dttl, stcpb, dtcpb, trans_depth, ct_srv_src, ct_state_ttl, ct_dst_ltm, ct_src_dport_ltm,
            ct_dst_sport_ltm, ct_dst_src_ltm, is_ftp_login, ct_ftp_cmd, ct_flw_http_mthd, ct_src_ltm, ct_srv_dst,
            is_sm_ips_ports""",
        ),
    },
    # The 49-column files have no rate. This formula gives nearly all of those in the 45-column files.
    fill={"rate": pl.when(col("dur") > 0).then((col("spkts") + col("dpkts") - 1) / col("dur")).otherwise(0)},
    shared={"duration": col("dur"), "protocol": col("proto"), **counts("spkts", "dpkts", "sbytes", "dbytes")}
    | tcp(lambda flag: state_has("state", flag), "proto"),
    about=endpoints("srcip", "sport", "dstip", "dsport", "stime")
    | {"handshake": (col("ackdat") > 0) & (col("state") == "fin")},
    labels=("label", "attack_cat"),
    classes=own_categories("Analysis Backdoor|Backdoors DoS Exploits Fuzzers Generic Reconnaissance Shellcode Worms"),
)
UNSW_NB15_HEADER = """srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss service sload dload
    spkts dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth res_bdy_len sjit djit stime ltime sintpkt dintpkt
    tcprtt synack ackdat is_sm_ips_ports ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst
    ct_dst_ltm ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat label"""

# Just under 2**32 microseconds is a small negative duration that wrapped round in the exporter.
_NETFLOW_DURATION = pl.when(~col("FLOW_DURATION_MILLISECONDS").is_between(4_200_000, 4_294_968)).then(
    col("FLOW_DURATION_MILLISECONDS")
)
_NETFLOW_FLAGS = ("TCP_FLAGS", "CLIENT_TCP_FLAGS", "SERVER_TCP_FLAGS")
_WAYS = ("SRC_TO_DST", "DST_TO_SRC")
NETFLOW = Format(
    "NetFlow",
    "netflow",
    {
        **each(TIME, "FLOW_START_MILLISECONDS, FLOW_END_MILLISECONDS"),
        **each(ADDRESS, "IPV4_SRC_ADDR, IPV4_DST_ADDR"),
        **each(PORT, "L4_SRC_PORT, L4_DST_PORT"),
        **each(ID, "DNS_QUERY_ID, Dataset"),
        "PROTOCOL": PROTOCOL,
        **each(_MILLISECONDS, "FLOW_DURATION_MILLISECONDS, DURATION_IN, DURATION_OUT"),
        **{f"{way}_IAT_{what}": _MILLISECONDS for way in _WAYS for what in ("MIN", "MAX", "AVG", "STDDEV")},
        **each(
            BYTES,
            """IN_BYTES, OUT_BYTES, LONGEST_FLOW_PKT, SHORTEST_FLOW_PKT, MIN_IP_PKT_LEN, MAX_IP_PKT_LEN,
            RETRANSMITTED_IN_BYTES, RETRANSMITTED_OUT_BYTES, TCP_WIN_MAX_IN, TCP_WIN_MAX_OUT""",
        ),
        **each(
            PACKETS,
            """IN_PKTS, OUT_PKTS, RETRANSMITTED_IN_PKTS, RETRANSMITTED_OUT_PKTS, NUM_PKTS_UP_TO_128_BYTES,
            NUM_PKTS_128_TO_256_BYTES, NUM_PKTS_256_TO_512_BYTES, NUM_PKTS_512_TO_1024_BYTES,
            NUM_PKTS_1024_TO_1514_BYTES""",
        ),
        **{f"{way}_SECOND_BYTES": Column("number", "bytes/s") for way in _WAYS},
        **{f"{way}_AVG_THROUGHPUT": Column("number", "bits/s") for way in _WAYS},
        **dict.fromkeys(_NETFLOW_FLAGS, NUMBER),
        **each(NUMBER, "L7_PROTO, MIN_TTL, MAX_TTL, ICMP_TYPE, ICMP_IPV4_TYPE, DNS_QUERY_TYPE, FTP_COMMAND_RET_CODE"),
        "DNS_TTL_ANSWER": SECONDS,
    },
    derived={"FLOW_DURATION_MILLISECONDS": _NETFLOW_DURATION}
    | {f"{name}.{flag}": has(col(name), flag) for name in _NETFLOW_FLAGS for flag in ("syn", "psh", "fin", "rst")},
    shared={
        "duration": _NETFLOW_DURATION / 1000,
        "protocol": col("PROTOCOL"),
        **counts("IN_PKTS", "OUT_PKTS", "IN_BYTES", "OUT_BYTES"),
        **tcp(lambda flag: has(col("TCP_FLAGS"), flag), "PROTOCOL"),
    },
    about=endpoints("IPV4_SRC_ADDR", "L4_SRC_PORT", "IPV4_DST_ADDR", "L4_DST_PORT", "FLOW_START_MILLISECONDS")
    | outcome(bits(col("CLIENT_TCP_FLAGS")), bits(col("SERVER_TCP_FLAGS"))),
    labels=("Label", "Attack"),
)
