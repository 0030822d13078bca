"""From what a user types to a location."""

import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from hiczarr.errors import HiczarrError, InputError
from hiczarr.store.archive import Archive
from hiczarr.store.credentials import redact
from hiczarr.store.folder import Folder
from hiczarr.store.location import METADATA, Location


def locate(address: str | os.PathLike[str]) -> Location:
    """A folder, an `s3://` bucket, an `http(s)://` site, or a `.zip` file in any of them."""
    text = os.fspath(address)
    if "://" not in text:
        path = Path(text).expanduser()
        if path.suffix.lower() == ".zip" and not path.is_dir():
            return Archive(text, Folder(path.resolve().parent), path.resolve().name)
        return Folder(path)

    from hiczarr.store.remote import Bucket, Website

    if not re.match(r"(s3|https?)://[^/]", text, re.IGNORECASE):
        raise InputError(f"{redact(text)}: a store is a folder, a .zip, s3:// or http(s)://.")
    try:
        url = urlsplit(text)
    except ValueError:
        raise InputError(f"{redact(text)} is no valid URL.") from None
    kind = Bucket if url.scheme == "s3" else Website
    folder, _, name = url.path.rpartition("/")
    if name.lower().endswith(".zip"):
        return Archive(redact(text), kind(url._replace(path=folder).geturl()), unquote(name))
    return kind(text)


def is_store(address: str) -> bool:
    """Whether an input names a store, and not a file or folder of contacts."""
    path = Path(address).expanduser()
    if re.match(r"s3://|https?://", address, re.IGNORECASE):
        return locate(address).size(METADATA) is not None
    if path.suffix.lower() == ".zip":
        with suppress(HiczarrError):
            return locate(address).size(METADATA) is not None
    return os.path.isfile(path / METADATA)  # noqa: PTH113


def split_reference(address: str | os.PathLike[str]) -> tuple[str, str | None]:
    """`atlas.zarr@v1` as the store and the tag or run. A path that exists is taken whole."""
    text = os.fspath(address)
    store, at, name = text.rpartition("@")
    is_login = "://" in store and "/" not in store.partition("://")[2] and ":" in store[6:]
    if not (store and at and re.fullmatch(r"[\w.-]+", name)) or is_login or Path(text).exists():
        return text, None
    return store, name
