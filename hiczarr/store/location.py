"""A place that holds files, and Zarr group metadata as it is read from one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, NamedTuple, TypeVar

from pydantic import ValidationError

from hiczarr.errors import DamageError, StoreError
from hiczarr.schema.base import Model

MAX_FILE_BYTES = 2**31
MAX_JSON_BYTES = 2**29

T = TypeVar("T")
R = TypeVar("R")

METADATA = "zarr.json"
_OPENING = b'{"zarr_format":3,"node_type":"group","attributes":'


class Listed(NamedTuple):
    key: str
    size: int
    modified: float


class Location(ABC):
    """Files by key, each written once. Picklable, so that workers reach the store themselves."""

    listable: ClassVar[bool] = True
    parallel_requests: ClassVar[int] = 1

    name: str
    """The location as messages and provenance may show it: without credentials."""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def writable(self) -> bool:
        return False

    @abstractmethod
    def get(self, key: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        """The file's bytes; None only if it is known to be absent."""

    @abstractmethod
    def size(self, key: str) -> int | None:
        """The file's length; None only if it is known to be absent."""

    def list(self, prefix: str = "") -> Iterator[Listed]:
        """Every file below a folder."""
        raise StoreError(f"{self} cannot be listed.")

    def create(self, key: str, data: bytes | memoryview) -> bool:
        """Write the whole file unless it exists, and say whether this call wrote it."""
        raise self.read_only()

    def delete(self, keys: Iterable[str]) -> None:
        raise self.read_only()

    def sync(self, keys: Iterable[str]) -> None:  # noqa: B027
        """Make sure that the names of created files outlast a power cut."""

    def free_bytes(self) -> int | None:
        return None

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Map over requests in order, as many at once as this kind of place rewards."""
        if self.parallel_requests == 1:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(self.parallel_requests)
        try:
            yield from pool.map(function, items)
        finally:
            pool.shutdown(cancel_futures=True)

    def read_only(self) -> StoreError:
        return StoreError(
            f"{self} is read-only for you, and this command has to change it. "
            "Make a copy of your own with `hiczarr copy`, and work there."
        )

    def damaged(self, key: str, problem: str) -> DamageError:
        return DamageError(f"{key} in {self} {problem}.")

    def check_key(self, key: str) -> str:
        """Refuse a key that could name anything outside the store."""
        if "\\" in key or "\0" in key or not {"", ".", ".."}.isdisjoint(key.split("/")):
            raise self.damaged(repr(key), "is not a path inside the store")
        return key

    def check_size(self, key: str, size: int, limit: int) -> None:
        if size > limit:
            raise self.damaged(key, f"has {size:,} bytes where at most {limit:,} belong")


M = TypeVar("M", bound=Model)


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
