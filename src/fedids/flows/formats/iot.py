"""Published data sets of IoT traffic: TON_IoT, CIC-IoT2023 and Edge-IIoTset."""

from dataclasses import replace

from polars import col

from fedids.flows.formats.declare import (
    ADDRESS,
    BYTES,
    FREE_TEXT,
    NUMBER,
    PACKETS,
    PORT,
    PROTOCOL,
    SECONDS,
    TIME,
    Format,
    counts,
    each,
    endpoints,
    has,
    leak,
    own_categories,
    tcp,
    unused,
    words,
)
from fedids.flows.formats.zeek import CONN_STATE, conn_state_has

TON_IOT = Format(
    "TON_IoT",
    "ton-iot",
    {
        "ts": TIME,
        **each(ADDRESS, "src_ip, dst_ip"),
        **each(PORT, "src_port, dst_port"),
        "proto": PROTOCOL,
        "service": words("dns http ftp ssl gssapi dce_rpc smb dhcp"),
        "conn_state": CONN_STATE,
        "duration": SECONDS,
        **each(PACKETS, "src_pkts, dst_pkts"),
        **each(BYTES, "src_bytes, dst_bytes, missed_bytes, src_ip_bytes, dst_ip_bytes"),
        **each(BYTES, "http_request_body_len, http_response_body_len"),
        **each(NUMBER, "dns_qclass, dns_qtype, dns_rcode, http_trans_depth, http_version, http_status_code"),
        **each(words("t f"), "dns_AA, dns_RD, dns_RA, dns_rejected, ssl_resumed, ssl_established, weird_notice"),
        "ssl_version": words("tlsv10 tlsv12 tlsv13"),
        "http_method": words("get post head"),
        **each(
            FREE_TEXT,
            """dns_query, ssl_cipher, ssl_subject, ssl_issuer, http_uri, http_referrer, http_user_agent,
            http_orig_mime_types, http_resp_mime_types, weird_name, weird_addl""",
        ),
    },
    shared={
        "duration": col("duration"),
        "protocol": col("proto"),
        **counts("src_pkts", "dst_pkts", "src_ip_bytes", "dst_ip_bytes"),
        **tcp(conn_state_has, "proto"),
    },
    about=endpoints("src_ip", "src_port", "dst_ip", "dst_port", "ts")
    | {"src_payload": col("src_bytes"), "dst_payload": col("dst_bytes")}
    | {"failed": col("conn_state").is_in(["s0", "rej", "rstos0"])},
    labels=("label", "type"),
    classes=own_categories("backdoor ddos dos injection mitm password ransomware scanning xss"),
)

_WINDOW = leak("a leak: it follows the window size, which was chosen by class")
_WINDOW_SUMS = "ack_count, syn_count, fin_count, rst_count, Tot sum"
_CIC_IOT_COLUMNS = each(
    NUMBER,
    """Header_Length, Protocol Type, Rate, fin_flag_number, syn_flag_number, rst_flag_number, psh_flag_number,
    ack_flag_number, ece_flag_number, cwr_flag_number, HTTP, HTTPS, DNS, Telnet, SMTP, SSH, IRC, TCP, UDP, DHCP, ARP,
    ICMP, IPv, LLC, Min, Max, AVG, Std, Tot size, Variance""",
)
CIC_IOT2023 = Format(
    "CIC-IoT2023 (46 features)",
    "cic-iot2023-46",
    {
        **_CIC_IOT_COLUMNS,
        **each(NUMBER, _WINDOW_SUMS),
        **each(NUMBER, "flow_duration, Duration, Srate, Drate, urg_count, Magnitue|Magnitude, Radius, Covariance"),
        "IAT": leak("a leak: it is the capture's clock"),
        **each(_WINDOW, "Number, Weight"),
    },
    shared=tcp(lambda flag: col(f"{flag}_flag_number") > 0),
    labels=("label",),
    classes={
        "DDoS": """DDoS-ACK_Fragmentation, DDoS-HTTP_Flood, DDoS-ICMP_Flood, DDoS-ICMP_Fragmentation,
            DDoS-PSHACK_Flood, DDoS-RSTFINFlood, DDoS-SYN_Flood, DDoS-SlowLoris, DDoS-SynonymousIP_Flood,
            DDoS-TCP_Flood, DDoS-UDP_Flood, DDoS-UDP_Fragmentation""",
        "DoS": "DoS-HTTP_Flood, DoS-SYN_Flood, DoS-TCP_Flood, DoS-UDP_Flood",
        "Mirai": "Mirai-greeth_flood, Mirai-greip_flood, Mirai-udpplain",
        "Recon": "Recon-HostDiscovery, Recon-OSScan, Recon-PingSweep, Recon-PortScan, VulnerabilityScan",
        "Spoofing": "DNS_Spoofing, MITM-ArpSpoofing",
        "Web": "Backdoor_Malware, BrowserHijacking, CommandInjection, SqlInjection, Uploading_Attack, XSS",
        "BruteForce": "DictionaryBruteForce",
        "benign": "BenignTraffic|Benign|Benign_Final",
    },
)
CIC_IOT2023_39 = replace(
    CIC_IOT2023,
    name="CIC-IoT2023 (39 features)",
    group="cic-iot2023-39",
    # Here each sum is a mean in another column times Number, so it adds nothing but the window size.
    columns=_CIC_IOT_COLUMNS | each(NUMBER, "Time_To_Live, IGMP, IAT") | each(_WINDOW, f"Number, {_WINDOW_SUMS}"),
    shared={},
    marks=("time_to_live", "time to live", "igmp"),
    labelled_by_file_name=True,
)

EDGE_IIOTSET = Format(
    "Edge-IIoTset",
    "edge-iiotset",
    {
        "frame.time": unused(TIME.reason),
        **each(ADDRESS, "ip.src_host, ip.dst_host, arp.dst.proto_ipv4, arp.src.proto_ipv4"),
        **each(unused(PORT.reason), "tcp.srcport, tcp.dstport, udp.port, http.tls_port"),
        **each(
            leak("a leak: it identifies the capture"),
            """icmp.checksum, icmp.seq_le, icmp.transmit_timestamp, tcp.ack, tcp.ack_raw, tcp.checksum, tcp.seq,
            udp.stream, mbtcp.trans_id""",
        ),
        **each(
            FREE_TEXT,
            """http.file_data, http.request.uri.query, http.referer, http.request.full_uri, tcp.options, tcp.payload,
            dns.qry.name, mqtt.msg_decoded_as, mqtt.msg, mqtt.topic""",
        ),
        # An empty cell is 0 in normal rows and 0.0 in attack rows. Both fall outside these vocabularies.
        "http.request.method": words("get post options trace put search propfind"),
        "http.request.version": words("http/1.0 http/1.1"),
        "mqtt.protoname": words("mqtt"),
        **each(BYTES, "http.content_length, tcp.len, mqtt.len, mqtt.proto_len, mqtt.topic_len, mbtcp.len"),
        "udp.time_delta": SECONDS,
        **each(
            NUMBER,
            """arp.opcode, arp.hw.size, icmp.unused, http.response, tcp.connection.fin, tcp.connection.rst,
            tcp.connection.syn, tcp.connection.synack, tcp.flags, tcp.flags.ack, dns.qry.name.len, dns.qry.qu,
            dns.qry.type, dns.retransmission, dns.retransmit_request, dns.retransmit_request_in, mqtt.conack.flags,
            mqtt.conflag.cleansess, mqtt.conflags, mqtt.hdrflags, mqtt.msgtype, mqtt.ver, mbtcp.unit_id""",
        ),
    },
    shared=tcp(lambda flag: has(col("tcp.flags"), flag)),
    labels=("Attack_label", "Attack_type"),
    classes={
        "DoS/DDoS": "DDoS_UDP, DDoS_ICMP, DDoS_TCP, DDoS_HTTP",
        "Information gathering": "Port_Scanning, Vulnerability_scanner, Fingerprinting|OS_Fingerprinting",
        "MITM": "MITM",
        "Injection": "SQL_injection, XSS, Uploading",
        "Malware": "Backdoor, Password, Ransomware",
    },
)
