"""Messages as bytes: typed JSON with the arrays beside it in safetensors. Nothing in one can run."""

from functools import cache
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import Discriminator, TypeAdapter
from safetensors import SafetensorError

from fedids.federation.protocol.masking import MaskingReply, MaskingTask
from fedids.federation.protocol.messages import Describe, Description, Message, Refusal, Summed, Sums
from fedids.learners.interface import Plan
from fedids.packing import Record, to_tensors

MAX_BYTES = 256 * 2**20

Known = Describe | Summed | Description | Sums | Refusal | MaskingTask | MaskingReply


@cache
def _adapter() -> TypeAdapter[Known]:
    return TypeAdapter(Annotated[Known, Discriminator("kind")])


def encode(message: Message) -> bytes:
    return safetensors.numpy.save(to_tensors(message))


def decode(data: bytes) -> Known:
    """Raises ValueError for anything but a well-formed message."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"a message of {len(data)} bytes is over the limit of {MAX_BYTES}")
    try:
        arrays = safetensors.numpy.load(data)
        text = arrays.pop("json").tobytes()
    except (SafetensorError, KeyError, TypeError) as error:
        raise ValueError("not a fedids message") from error
    return _adapter().validate_json(text, context=arrays)


def payload(value: object) -> int:
    """The bytes of a message's arrays and keys: nearly its size on the wire, without the cost of encoding it."""
    if type(value) is Sums:
        return sum([array.nbytes for array in value.sums.values()])
    if isinstance(value, bytes):
        return len(value)
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return sum(map(payload, value.values()))
    if isinstance(value, tuple):
        return sum(map(payload, value))
    # Not isinstance, which is slow to say no for a pydantic class.
    parents = type(value).__mro__
    return payload(vars(value)) if Record in parents and Plan not in parents else 0
