"""Zarr group metadata. It is plain JSON, so a store opens without importing zarr."""

from typing import TypeVar

from pydantic import ValidationError

from hiczarr.schema.base import Model
from hiczarr.store.location import Location

M = TypeVar("M", bound=Model)

METADATA = "zarr.json"
_OPENING = b'{"zarr_format":3,"node_type":"group","attributes":'


def encode_group(attributes: Model | None = None) -> bytes:
    return _OPENING + (attributes.model_dump_json().encode() if attributes else b"{}") + b"}"


def is_group(data: bytes) -> bool:
    return data.startswith(_OPENING) and data.endswith(b"}")


def decode_group(kind: type[M], data: bytes, location: Location, key: str) -> M:
    if not is_group(data):
        raise location.damaged(key, "is not a group as hiczarr writes it")
    try:
        return kind.model_validate_json(data[len(_OPENING) : -1])
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"])) or "the top"
        raise location.damaged(key, f"breaks the schema at {where}: {problem['msg']}") from None
