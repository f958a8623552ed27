"""Messages as bytes: typed JSON with the arrays beside it in safetensors. Nothing in one can run."""

from functools import cache
from typing import Annotated

import numpy as np
import safetensors.numpy
from pydantic import Discriminator, TypeAdapter
from safetensors import SafetensorError

from fedids.protocol.messages import Describe, Description, Message, Plan, Refusal, Summed, Sums

MAX_BYTES = 256 * 2**20

Known = Describe | Summed | Description | Sums | Refusal


@cache
def _adapter() -> TypeAdapter[Known]:
    return TypeAdapter(Annotated[Known, Discriminator("kind")])


def encode(message: Message) -> bytes:
    arrays: dict[str, np.ndarray] = {}
    text = message.model_dump_json(context=arrays)
    return safetensors.numpy.save(arrays | {"json": np.frombuffer(text.encode(), np.uint8)})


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
    """The bytes of a message's arrays: nearly its size on the wire, without the cost of encoding it."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return sum(map(payload, value.values()))
    return payload(vars(value)) if isinstance(value, Message) and not isinstance(value, Plan) else 0
