"""The append-only log: numbered records, each sealed and chained to the one before."""

import hashlib
import json
import re
from contextlib import suppress

from pydantic import ValidationError

from hiczarr.errors import StoreError
from hiczarr.schema.base import is_unknown
from hiczarr.schema.store import FORMATS, Entry, Origin, Record, Unknown
from hiczarr.store.location import MAX_JSON_BYTES, METADATA, Location
from hiczarr.store.origin import current_origin

_LOOK_AHEAD = 8
"""Where nothing can be listed, this many absent records in a row end the log."""


def record_key(number: int) -> str:
    """The root counts as number 0."""
    return f"log/{number:08d}.json" if number else METADATA


def record_numbers(location: Location) -> set[int]:
    names = (re.fullmatch(r"log/(\d{8})\.json", file.key) for file in location.list("log"))
    return {int(name[1]) for name in names if name}


def next_record(files: list[bytes], origin: Origin, entry: Entry) -> bytes:
    """The file that follows the root and the records so far."""
    record = Record(number=len(files), previous=_sha256(files[-1]), origin=origin, entry=entry)
    return _seal(record.model_dump_json().encode())


def in_format(root: bytes, version: int) -> bytes:
    """The same root, declaring this version of the format."""
    declared = f'"version":{version},"needs":"{FORMATS[version]}"'.encode()
    return re.sub(rb'"version":\d+,"needs":"[^"]*"', declared, root, count=1)


def follows(record: Record, before: bytes) -> bool:
    """Whether a record was written after this file. A root may have changed format since."""
    variants = [in_format(before, version) for version in FORMATS] if record.number == 1 else []
    if variants and before not in variants:
        return False
    return record.previous in map(_sha256, variants or [before])


def decode_record(location: Location, number: int, data: bytes | None) -> Record:
    key = record_key(number)
    if data is None:
        raise location.damaged(key, "is missing, though later records exist")
    body = data[len(_seal(b"")) - 2 : -2]
    if data != _seal(body):
        raise location.damaged(key, "does not match its checksum")
    try:
        return Record.model_validate_json(body)
    except ValidationError as error:
        if is_unknown(error):
            fields = json.loads(body)
            with suppress(ValidationError):
                return Record.model_validate(fields | {"entry": Unknown(content=fields["entry"])})
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise location.damaged(key, f"breaks the schema at {where}") from None


class Log:
    """The records read so far. Writers race for the next number, and one of them gets it."""

    def __init__(self, location: Location, root: bytes) -> None:
        self.location = location
        self.records: list[Record] = []
        self.files = [root]
        """The bytes of the root, then of each record."""

    def read(self) -> None:
        """Take in the records that others have added."""
        while numbers := range(len(self.records) + 1, self._last_number() + 1):
            for number, data in zip(numbers, self.location.each(self._get, numbers), strict=True):
                self._accept(number, data)
            if self.location.listable:
                return

    def append(self, entry: Entry, origin: Origin | None = None) -> bool:
        """Try to add a record. False means that someone else was first: look again, and retry."""
        number = len(self.records) + 1
        key, data = record_key(number), next_record(self.files, origin or current_origin(), entry)
        # A retried request can report our own first attempt as another writer's record.
        if self.location.create(key, data) or self._get(number) == data:
            self.location.sync([key])
            self._accept(number, data)
            return True
        self.read()
        return False

    def _get(self, number: int) -> bytes | None:
        return self.location.get(record_key(number), MAX_JSON_BYTES)

    def _last_number(self) -> int:
        """The last record in sight, though some below it may be missing."""
        last = len(self.records)
        if last and self.location.listable and self.location.size(record_key(last + 1)) is None:
            return last  # The first reading has looked for gaps.
        if self.location.listable:
            try:
                numbers = record_numbers(self.location)
                # A listing may miss records that are written while it runs, so allow for some.
                return min(max(numbers, default=last), len(numbers) + 1000)
            except StoreError:
                if self.location.listable:  # Otherwise it has just turned out to allow no listing.
                    raise
        window = range(last + 1, last + 1 + _LOOK_AHEAD)
        sizes = zip(
            window, self.location.each(self.location.size, map(record_key, window)), strict=True
        )
        return max((number for number, size in sizes if size is not None), default=last)

    def _accept(self, number: int, data: bytes | None) -> None:
        record = decode_record(self.location, number, data)
        if data is None or record.number != number or not follows(record, self.files[-1]):
            before, key = record_key(number - 1), record_key(number)
            raise self.location.damaged(before, f"is not the file that {key} was written after")
        self.records.append(record)
        self.files.append(data)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _seal(body: bytes) -> bytes:
    return b'{"checksum":"%s","record":%s}\n' % (_sha256(body).encode(), body)
