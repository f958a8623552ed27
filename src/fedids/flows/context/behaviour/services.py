"""What kind of service a port stands for. A port number is never a feature, but its kind is."""

from enum import IntEnum
from functools import cache

import numpy as np


class Transport(IntEnum):
    TCP = 0
    UDP = 1
    ICMP = 2
    OTHER = 3


class Service(IntEnum):
    """Neighbours behave alike, so that one split of a tree can part them from the rest."""

    PORTLESS = 0
    INFRASTRUCTURE = 1
    KNOWN = 2
    WEB = 3
    PLAIN_WEB = 4
    PROXY = 5
    MAIL = 6
    FILES = 7
    LOGIN = 8
    UNKNOWN = 9
    EPHEMERAL = 10


FIRST_EPHEMERAL = 32768
WEB_PORTS = (80, 443)
_BOTH = {
    # Names, time, addresses, discovery, management, logging and directories.
    Service.INFRASTRUCTURE: (
        *(53, 853, 5353, 5355, 137, 138, 123, 67, 68, 546, 547, 1900, 3702, 5351, 161, 162, 514, 601, 6514),
        *(88, 464, 389, 636, 3268, 3269, 1812, 1813, 2055, 4739, 6343, 37, 427, 3544, 5350),
    ),
    # Mailboxes, push and chat, calls, games, tunnels, printers, media players, monitoring, and factory machines.
    Service.KNOWN: (
        *(110, 143, 993, 995, 1883, 8883, 5222, 5223, 5228, 5229, 5230, 5671, 5672, 5683, 5684, 4070, 5938),
        *(3478, 3479, 3480, 3481, 5349, 5060, 5061, 554, 1935, *range(19302, 19310), *range(8801, 8811)),
        *(1119, 2195, 3074, 12350, 33033, *range(16384, 16404), *range(27018, 27051)),
        *(500, 4500, 1194, 1701, 1723, 51820, 41641),
        *(515, 631, 9100, 8008, 8009, 5357, 7680, 17500, 57621, 3260, 8530, 8531, 9418, 43),
        *(10050, 10051, 5666, 1514, 1515, 5044, 9997, 8140, 4505, 4506, 9092, 2379, 6443, 10250),
        *(102, 502, 4840, 20000, 44818, 47808),
    ),
    Service.WEB: (443,),
    Service.PLAIN_WEB: (80,),
}
_TCP = {
    Service.PROXY: (1080, 3128, 8080, 8443),
    Service.MAIL: (25, 465, 587),
    Service.FILES: (111, 135, 139, 445, 548, 873, 2049),
    # Shells, desktops and databases: whatever takes a password.
    Service.LOGIN: (21, 22, 23, 2222, 2323, 3389, 5900, 5901, 5985, 5986, 1433, 1521, 3306, 5432, 6379, 9200, 27017),
}


def ports_of(service: Service) -> tuple[int, ...]:
    return (_BOTH | _TCP)[service]


def service_of(transport: np.ndarray, port: np.ndarray) -> np.ndarray:
    return _services().take(transport.astype(np.intp) << 16 | port)


@cache
def _services() -> np.ndarray:
    table = np.full((len(Transport), 1 << 16), Service.PORTLESS, np.uint8)
    with_ports = table[: Transport.ICMP]
    with_ports[:, :FIRST_EPHEMERAL] = Service.UNKNOWN
    with_ports[:, FIRST_EPHEMERAL:] = Service.EPHEMERAL
    for service, ports in _BOTH.items():
        with_ports[:, ports] = service
    for service, ports in _TCP.items():
        table[Transport.TCP, ports] = service
    return table
