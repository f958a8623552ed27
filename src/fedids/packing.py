"""Typed records with arrays, as bytes: JSON and its arrays in one safetensors file. Nothing in one can run."""

import json
import zlib
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo
from pydantic_core import from_json
from safetensors import SafetensorError

from fedids.errors import InputError
from fedids.files import replacing

FORMAT = 1


def _stash(array: np.ndarray, info: SerializationInfo) -> str:
    """An array that occurs twice is stored once."""
    found: Any = info.context
    return found.setdefault(id(array), (str(len(found)), array))[0]


def _fetch(value: Any, info: ValidationInfo) -> np.ndarray:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if isinstance(value, str) and value in (info.context or {}):
        return (info.context or {})[value]
    raise ValueError("expected an array")


# In the JSON, an array is its key in the safetensors file.
Array = Annotated[np.ndarray, PlainValidator(_fetch), PlainSerializer(_stash)]
Arrays = dict[str, Array]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Stored(Record):
    """A record that is kept on disk."""

    format: int = FORMAT

    def save(self, path: Path, mode: int = 0o666) -> None:
        tensors = to_tensors(self)
        # Straight to the file: the checkpoint of many sites is too large to copy.
        with replacing(path, mode) as partial:
            try:
                safetensors.numpy.save_file(tensors | {"crc32": _checksum(tensors)}, partial)
            except SafetensorError as error:
                raise OSError(0, str(error).rpartition("error: ")[2], str(path)) from error

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            tensors = safetensors.numpy.load(path.read_bytes())
            if tensors.pop("crc32") != _checksum(tensors):
                raise ValueError("checksum")
            text = tensors["json"].tobytes()
            check_format(from_json(text)["format"], path)
            return cls.model_validate_json(text, context=tensors)
        except InputError:
            raise
        except (SafetensorError, KeyError, ValueError, FileNotFoundError) as error:
            raise InputError(f"{path} is missing or damaged. Restore it from a copy, or train again.") from error


def to_tensors(record: Record, exclude: dict | None = None) -> dict[str, np.ndarray]:
    found: dict[int, tuple[str, np.ndarray]] = {}
    text = record.model_dump_json(context=found, exclude=exclude)
    arrays = {key: np.asarray(array, order="C") for key, array in found.values()}
    return arrays | {"json": np.frombuffer(text.encode(), np.uint8)}


def check_format(version: int, path: Path, known: int = FORMAT) -> None:
    if version > known:
        raise InputError(f"{path} has format {version}, and this fedids reads up to {known}. Upgrade fedids.")


def read_json(path: Path, keys: tuple[str, ...], remedy: str) -> dict[str, Any]:
    """These keys of a JSON file that has a format version."""
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], path)
        return {key: content[key] for key in keys}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. {remedy}") from error


def _checksum(tensors: dict[str, np.ndarray]) -> np.ndarray:
    crc = 0
    for key in sorted(tensors):
        crc = zlib.crc32(tensors[key].reshape(-1).view(np.uint8).data, crc)
    return np.asarray(crc, np.uint32)
