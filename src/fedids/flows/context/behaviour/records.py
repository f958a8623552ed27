"""What each table holds for a key. Records are stored as they are, so their layout must not change."""

import numpy as np

from fedids.flows.context.behaviour.fields import FIELDS
from fedids.flows.context.behaviour.kernels import GAPS


def _numbers(names: str) -> list[tuple[str, type]]:
    return [(name, np.float32) for name in names.split()]


# Two fading sums: of the values that were known, and of how many they were.
_MEAN = np.dtype(_numbers("total count"))
CONVERSATION = np.dtype(
    [
        # What `kernels.time_calls` keeps.
        ("rhythm", np.float32, 2 + GAPS),
        *_numbers("flows flows_hour flows_minute minutes longest_gap unbroken age"),
        ("failed", _MEAN),
        ("held", _MEAN),
        ("last_sent", np.float32),
        ("sent_change", _MEAN),
        ("last_received", np.float32),
        ("received_change", _MEAN),
        ("same_size", _MEAN),
        *_numbers("sent_hour sent_day received_day"),
        ("unused", np.float32, 2),
    ]
)
# The conversations of one source with one host, or on one port, and how many in the hour began with a failure.
FAN_OUT = np.dtype(_numbers("minute hour day failures"))
SOURCE = np.dtype(_numbers("odd_peers_hour odd_peers_day"))
DESTINATION = np.dtype([*_numbers("users age flows_minute sources_minute"), ("failed", _MEAN)])
# A public address that may be one of the sensor's own hosts.
PUBLIC = np.dtype(_numbers("partners"))
# One flow's values.
VALUES = np.dtype([(field.name, np.float32) for field in FIELDS])
