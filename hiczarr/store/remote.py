"""Stores in S3-compatible buckets and on web servers."""

import os
import re
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache, partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlsplit

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from hiczarr.errors import InputError, StoreError
from hiczarr.store.credentials import redact
from hiczarr.store.location import CLUTTER, MAX_FILE_BYTES, METADATA, Listed, Location

if TYPE_CHECKING:
    from requests import Response, Session

R = TypeVar("R")

_STALLED_SECONDS = 60
_RETRY: Any = {
    "max_retries": 7,
    "retry_timeout": timedelta(minutes=3),
    "backoff": {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=10)},
}
# A stalled transfer fails; a slow one does not.
_TIMEOUTS: Any = {
    "timeout": timedelta(hours=1),
    "read_timeout": timedelta(seconds=_STALLED_SECONDS),
}
_SIGNING_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)


class _RequestError(Exception):
    """The status with which a server refused a request; None if it gave no usable answer."""

    def __init__(self, status: int | None) -> None:
        self.status = status


class Remote(Location):
    remedy: str

    def __init__(self, url: str) -> None:
        self._url = url
        self.name = redact(url).rstrip("/")

    def get(self, key: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        return self._if_present(partial(self._get, limit=limit), key)

    def size(self, key: str) -> int | None:
        return self._if_present(self._size, key)

    @abstractmethod
    def _get(self, key: str, limit: int) -> bytes: ...

    @abstractmethod
    def _size(self, key: str) -> int: ...

    def _if_present(self, read: Callable[[str], R], key: str) -> R | None:
        with self._explaining("read", key):
            try:
                return read(self.check_key(key))
            except _RequestError as error:
                if error.status in (404, 410) or (error.status == 403 and self._hides_absence()):
                    return None
                raise

    def _hides_absence(self) -> bool:
        """Whether the store is open to us, and a file that cannot exist is "forbidden" too."""
        return self._status(METADATA) == 200 and self._status(f"log/{uuid.uuid4().hex}") == 403

    def _status(self, key: str) -> int | None:
        try:
            self._size(key)
        except _RequestError as error:
            return error.status
        return 200

    @contextmanager
    def _explaining(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except _RequestError as error:
            # A library's own text quotes the URL and the server's reply, and both can hold keys.
            cause = f"the server answered {error.status}" if error.status else "no usable answer"
            raise StoreError(f"Cannot {verb} {key} in {self}: {cause}. {self.remedy}") from None


class Website(Remote):
    """Plain GET and HEAD. The server needs no listings, ranges or `Content-Length`."""

    listable = False
    parallel_requests = 4
    remedy = "Check the address and your access to it."

    def _get(self, key: str, limit: int) -> bytes:
        for attempts_left in (2, 1, 0):
            with self._request("GET", key) as response:
                self.check_size(key, _declared_size(response) or 0, limit)
                parts, size = [], 0
                try:
                    for part in response.iter_content(2**20):
                        parts.append(part)
                        self.check_size(key, size := size + len(part), limit)
                    return b"".join(parts)
                except OSError:  # The transfer broke off.
                    if not attempts_left:
                        break
        raise _RequestError(None)

    def _size(self, key: str) -> int:
        try:
            with self._request("HEAD", key) as response:
                size = _declared_size(response)
        except _RequestError as error:
            if error.status not in (405, 501):
                raise
            size = None
        return len(self._get(key, MAX_FILE_BYTES)) if size is None else size

    def _request(self, method: str, key: str) -> "Response":
        parts = urlsplit(self._url)
        url = parts._replace(path=f"{parts.path.rstrip('/')}/{quote(key)}").geturl()
        try:
            response = _session().request(method, url, stream=True, timeout=_STALLED_SECONDS)
        except (OSError, ValueError):
            raise _RequestError(None) from None
        if response.status_code != 200:
            response.close()
            raise _RequestError(response.status_code)
        return response


def _declared_size(response: "Response") -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdigit() and "Content-Encoding" not in response.headers else None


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

    def list(self, prefix: str = "") -> Iterator[Listed]:
        def start(client: S3Store) -> Iterator[Any]:
            pages = iter(client.list(prefix or None, chunk_size=1000))
            return chain([next(pages, [])], pages)

        with self._explaining("list", prefix or "the files"):
            try:
                pages = self._ask(start)
            except _RequestError as error:
                if error.status == 403 and self._status(METADATA) == 200:
                    self.listable = False  # A public bucket may allow reading alone.
                raise
            while page := self._ask(lambda _: next(pages, None)):
                for item in page:
                    # A console makes a folder as an empty object of that name.
                    if item["path"] and not CLUTTER.fullmatch(item["path"].rpartition("/")[2]):
                        yield Listed(item["path"], item["size"], item["last_modified"].timestamp())

    def create(self, key: str, data: bytes | memoryview) -> bool:
        with self._explaining("write", key):
            self._prove_conditional_writes()
            return self._create(self.check_key(key), data)

    def replace(self, key: str, data: bytes) -> None:
        with self._explaining("write", key):
            self._ask(lambda client: client.put(self.check_key(key), data, use_multipart=False))

    def delete(self, keys: Iterable[str]) -> None:
        remaining = map(self.check_key, keys)
        while page := list(islice(remaining, 1000)):
            with self._explaining("delete", page[0]):
                self._ask(lambda client: client.delete(page))

    def _get(self, key: str, limit: int) -> bytes:
        def read(client: S3Store) -> bytes:
            response = client.get(key)
            self.check_size(key, response.meta["size"], limit)
            return bytes(response.bytes())

        return self._ask(read)

    def _size(self, key: str) -> int:
        return self._ask(lambda client: client.head(key)["size"])

    def _create(self, key: str, data: bytes | memoryview) -> bool:
        def put(client: S3Store) -> bool:
            with suppress(AlreadyExistsError, PreconditionError):
                client.put(key, data, mode="create", use_multipart=False)
                return True
            return False

        return self._ask(put)

    def _prove_conditional_writes(self) -> None:
        """Some services accept `If-None-Match` and ignore it, so that two writers both succeed."""
        if self._service in _proven:
            return
        key = f".{uuid.uuid4().hex}.partial"
        self._create(key, b"first")
        overwritten = self._create(key, b"second")
        with suppress(StoreError):  # `gc` takes it.
            self.delete([key])
        if overwritten:
            raise StoreError(
                f"The service behind {self} ignores conditional writes (If-None-Match), so two "
                "writers could overwrite each other's records. Work in a folder, and upload that "
                "with the service's own tool; hiczarr can read it there."
            )
        _proven.add(self._service)

    @property
    def _service(self) -> "_Service":
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("AWS_"))
        return urlsplit(self.name).netloc, settings

    def _ask(self, request: Callable[[S3Store], R]) -> R:
        """Make a request, and once more if the bucket turns out to be in another region."""
        service = self._service
        region = _regions.get(service)
        try:
            return request(_s3_client(self.name, service[1], region))
        except FileNotFoundError:
            raise _RequestError(404) from None
        except (BaseError, OSError, ValueError) as error:
            found = re.search(r"status code: (\d{3})", str(error))
            status = int(found[1]) if found else 301 if "redirect" in str(error) else None
        if status in (301, 400) and region is None and (region := _region_of(*service)):
            _regions[service] = region
            return self._ask(request)
        raise _RequestError(status)


_Service = tuple[str, frozenset[tuple[str, str]]]
"""A bucket's name and the `AWS_*` variables with which it is reached."""
_proven: set[_Service] = set()
_regions: dict[_Service, str] = {}


@cache
def _session() -> "Session":
    from requests import Session
    from requests.adapters import HTTPAdapter, Retry

    session = Session()
    session.headers["Accept-Encoding"] = "identity"
    retry = Retry(
        total=_RETRY["max_retries"],
        backoff_factor=0.1,
        status_forcelist=(408, 429, 500, 502, 503, 504),
        raise_on_status=False,
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    return session


def _endpoint(settings: frozenset[tuple[str, str]]) -> str:
    variables = dict(settings)
    names = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
    return next(filter(None, map(variables.get, names)), "")


def _region_of(bucket: str, settings: frozenset[tuple[str, str]]) -> str | None:
    """S3 names a bucket's region in its answer to anyone."""
    url = f"{_endpoint(settings).rstrip('/') or 'https://s3.amazonaws.com'}/{bucket}"
    with suppress(OSError, ValueError):
        region = _session().head(url, timeout=_STALLED_SECONDS).headers.get("x-amz-bucket-region")
        return region if re.fullmatch(r"[\w-]+", region or "") else None
    return None


@cache
def _s3_client(url: str, settings: frozenset[tuple[str, str]], region: str | None) -> S3Store:
    # With no keys, read anonymously: the library would wait on a cloud metadata service instead.
    config: Any = {} if dict(settings).keys() & _SIGNING_VARIABLES else {"skip_signature": True}
    config |= {"region": region} if region else {}
    options: Any = {**_TIMEOUTS, "allow_http": _endpoint(settings).startswith("http://")}
    return S3Store.from_url(url, config=config, client_options=options, retry_config=_RETRY)
