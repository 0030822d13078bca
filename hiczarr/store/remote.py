"""Stores in S3-compatible buckets and on web servers, through obstore."""

import base64
import os
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from itertools import islice
from typing import Any
from urllib.parse import unquote, urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import HTTPStore, S3Store

from hiczarr.errors import InputError, StoreError
from hiczarr.store.credentials import redact
from hiczarr.store.location import MAX_FILE_BYTES, Listed, Location

_RETRY: Any = {
    "max_retries": 7,
    "retry_timeout": timedelta(minutes=3),
    "backoff": {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=10)},
}
# A stalled transfer fails; a slow one does not.
_TIMEOUTS: Any = {"timeout": timedelta(hours=1), "read_timeout": timedelta(seconds=60)}
_SIGNING_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)


class Remote(Location):
    remedy: str

    def __init__(self, url: str) -> None:
        self._url = url
        self.name = redact(url).rstrip("/")

    @property
    @abstractmethod
    def _client(self) -> S3Store | HTTPStore: ...

    def get(self, key: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        with self._explaining("read", key), suppress(FileNotFoundError):
            response = self._client.get(self.check_key(key))
            self.check_size(key, response.meta["size"], limit)
            return bytes(response.bytes())
        return None

    def size(self, key: str) -> int | None:
        with self._explaining("read", key), suppress(FileNotFoundError):
            return self._client.head(self.check_key(key))["size"]
        return None

    @contextmanager
    def _explaining(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            # The library's text quotes the URL and the server's reply, and both can hold keys.
            status = re.search(r"status code: (\d{3}[A-Za-z ]*)", str(error))
            cause = f"the server answered {status[1].strip()}" if status else "no usable answer"
            raise StoreError(f"Cannot {verb} {key} in {self}: {cause}. {self.remedy}") from None


class Website(Remote):
    """Plain GET and HEAD, with no listing and no ranges."""

    listable = False
    parallel_requests = 4
    remedy = "Check the address and your access to it."

    @property
    def _client(self) -> HTTPStore:
        return _http_client(self._url)


class Bucket(Remote):
    """Endpoint and keys come from each process's own `AWS_*` variables."""

    parallel_requests = 16
    remedy = "Check the bucket, AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and its secret."

    def __init__(self, url: str) -> None:
        if redact(url) != url:
            raise InputError(
                f"Write the bucket as {redact(url)}, and put its keys in AWS_ACCESS_KEY_ID "
                "and AWS_SECRET_ACCESS_KEY."
            )
        super().__init__(url)

    @property
    def writable(self) -> bool:
        return True

    @property
    def _client(self) -> S3Store:
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        return _s3_client(self.name, settings)

    def list(self, prefix: str = "") -> Iterator[Listed]:
        with self._explaining("list", prefix or "the files"):
            for page in self._client.list(prefix or None, chunk_size=1000):
                for item in page:
                    yield Listed(item["path"], item["size"], item["last_modified"].timestamp())

    def create(self, key: str, data: bytes | memoryview) -> bool:
        with self._explaining("write", key), suppress(AlreadyExistsError, PreconditionError):
            self._client.put(self.check_key(key), data, mode="create", use_multipart=False)
            return True
        return False

    def delete(self, keys: Iterable[str]) -> None:
        remaining = map(self.check_key, keys)
        while page := list(islice(remaining, 1000)):
            with self._explaining("delete", page[0]):
                self._client.delete(page)


@cache
def _http_client(url: str) -> HTTPStore:
    parts = urlsplit(url)
    options = {**_TIMEOUTS, "allow_http": parts.scheme == "http"}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}").encode()
        options["default_headers"] = {"Authorization": f"Basic {base64.b64encode(login).decode()}"}
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=parts.path.rstrip("/"))
    return HTTPStore(bare.geturl(), client_options=options, retry_config=_RETRY)  # type: ignore[arg-type]


@cache
def _s3_client(url: str, settings: frozenset[tuple[str, str]]) -> S3Store:
    variables = dict(settings)
    endpoint = variables.get("AWS_ENDPOINT_URL") or variables.get("AWS_ENDPOINT", "")
    # With no keys, read anonymously: the library would wait on a cloud metadata service instead.
    config: Any = {} if variables.keys() & _SIGNING_VARIABLES else {"skip_signature": True}
    options: Any = {**_TIMEOUTS, "allow_http": endpoint.startswith("http://")}
    return S3Store.from_url(url, config=config, client_options=options, retry_config=_RETRY)
