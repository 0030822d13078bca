"""Copying files between locations, checked at both ends and resumable."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from hiczarr.errors import DamageError, InputError
from hiczarr.schema.store import FORMATS
from hiczarr.store.layout import area_keys, run_folder
from hiczarr.store.location import MAX_JSON_BYTES, METADATA, THREADS, Location, encode_group
from hiczarr.store.log import in_format, record_key, record_numbers
from hiczarr.store.reader import is_intact
from hiczarr.store.revision import Contents, Piece


def check_destination(destination: Location, contents: Contents) -> None:
    """Allow only an empty location, or an unfinished or earlier copy of the same history."""
    if not destination.writable:
        raise InputError(
            f"{destination} is read-only for you. Copy to a folder of your own or s3://."
        )
    expected = {record_key(n): [data] for n, data in enumerate(contents.log)}
    expected[METADATA] = [in_format(contents.log[0], version) for version in FORMATS]
    keys = [file.key for file in destination.list()]
    chain = [key for key in keys if key == METADATA or re.fullmatch(r"log/\d+\.json", key)]
    found = destination.each(lambda key: destination.get(key, MAX_JSON_BYTES), chain)
    if any(data not in expected.get(key, ()) for key, data in zip(chain, found, strict=True)):
        raise InputError(
            f"{destination} holds a store with another history, or a copy that leaves out other "
            "cells or columns. Name a new destination."
        )
    if METADATA in keys and record_key(1) in keys:
        return
    # What a copy of something else left, such as raw contacts, must not be published with this.
    folders = {*contents.retired, *(run.path for run in contents.runs)}
    ours = re.compile(r"([a-z]+/)?(zarr\.json|\.\w+\.partial)")
    for key in set(keys) - set(chain):
        if run_folder(key) not in folders and not ours.fullmatch(key):
            raise InputError(
                f"{destination} holds {key}, which is no part of this copy. Name a new destination."
            )


def copy_files(
    pieces: Mapping[str, Piece],
    destination: Location,
    *,
    salvage: bool = False,
    read_back: bool = True,
) -> Iterator[int]:
    """Give the destination each file that it lacks or has damaged. Yields the bytes sent.

    To `salvage` is to pass over files that the source lacks or has damaged too.
    """

    def send(key: str) -> int:
        read, file = pieces[key]
        assert file
        if is_intact(destination, key, file):
            return 0
        try:
            _replace(destination, key, read(), read_back)
        except DamageError:
            if salvage:
                return 0
            raise
        return file.size

    keys = list(pieces)
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(keys), 1000):
            yield from pool.map(send, keys[start : start + 1000])
    destination.sync(key for key in keys if not salvage or destination.size(key) is not None)


def copy_log(destination: Location, contents: Contents, is_new: bool) -> None:
    """Records follow the data, and the root comes last: half a new copy never opens as a store."""
    try:
        check_destination(destination, contents)
        _write_log(destination, contents)
    except InputError:
        if not is_new:
            raise
        # Another copy is being made there. What this one holds must not be published with it.
        keys = [record_key(number) for number in record_numbers(destination)]
        log = b"".join(destination.get(key, MAX_JSON_BYTES) or b"" for key in keys)
        ours = {run.path for run in contents.runs if f'"{run.path}"'.encode() not in log}
        destination.delete([key for key in contents.pieces if run_folder(key) in ours])
        raise


def _write_log(destination: Location, contents: Contents) -> None:
    groups = dict.fromkeys(area_keys(contents.runs), encode_group())
    for key, data in groups.items():
        _replace(destination, key, data)
    # An earlier copy takes on a raised format before the records that need it.
    if destination.size(METADATA) is not None:
        _replace(destination, METADATA, contents.log[0])
    for number in [*range(1, len(contents.log)), 0]:
        key, data = record_key(number), contents.log[number]
        destination.create(key, data)
        if destination.get(key, MAX_JSON_BYTES) != data:
            raise InputError(f"Someone added to {destination} while it was being copied to.")
        destination.sync([key, *groups] if number == 1 else [key])


def _replace(location: Location, key: str, data: bytes, read_back: bool = True) -> None:
    if not location.create(key, data) and location.get(key) != data:
        location.replace(key, data)
    if read_back and location.get(key) != data:
        raise location.damaged(key, "does not read back as it was written")
