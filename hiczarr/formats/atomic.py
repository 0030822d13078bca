"""Files outside the store appear whole or not at all, and never in place of a user's own."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from platformdirs import user_cache_path
from xxhash import xxh3_128, xxh3_128_hexdigest

from hiczarr.errors import InputError

Command = tuple[str, object]
"""A verb, and the store that it reads."""

_records: dict[Path, Path] = {}
"""For each file that a command is about to write, where its checksum will be noted."""


def check_out(
    path: str | os.PathLike[str], *, overwrite: bool = True, by: Command | None = None
) -> Path:
    """Refuse a path that cannot be written. Call it before the long work starts.

    Without `overwrite`, a file is replaced only if it is just as the command `by` left it.
    """
    path = Path(path).expanduser()
    return _checked(path, overwrite, by and _Record.of(by, path.resolve().parent))


def check_folder(
    folder: Path, names: Iterable[str], overwrite: bool, by: Command | None = None
) -> list[Path]:
    """As `check_out`, for files in a folder that will be made with the first of them."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder to write to.")
    paths, record = [folder / name for name in names], by and _Record.of(by, folder.resolve())
    if folder.is_dir():
        return [_checked(path, overwrite, record) for path in paths]
    check_out(folder)
    _records.update({path.resolve(): record.file for path in paths} if record else {})
    return paths


@dataclass(frozen=True)
class _Record:
    """What one command has written to one folder. It lies in the user's cache, a line a file."""

    file: Path

    @classmethod
    def of(cls, command: Command, folder: Path) -> "_Record":
        verb, store = command
        address = str(getattr(store, "location", store))
        address = address if "://" in address else str(Path(address).expanduser().resolve())
        name = xxh3_128_hexdigest(os.fsencode(f"{verb}\0{address}\0{folder}"))
        return cls(user_cache_path("hiczarr") / "outputs" / name)

    def lists(self, path: Path) -> bool:
        return bool(self._checksums) and _checksum(path) in self._checksums

    @cached_property
    def _checksums(self) -> set[str]:
        with suppress(OSError):
            return set(self.file.read_text().split())
        return set()


def _checked(path: Path, overwrite: bool, record: _Record | None) -> Path:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the file to write.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if _is_stream(path) else path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission. Choose another place.")
    holds_something = not _is_stream(path) and path.is_file() and path.stat().st_size
    if holds_something and not overwrite and not (record and record.lists(path)):
        raise InputError(
            f"{path} exists, and is not an unchanged file from this command. Choose another "
            "name, or pass --overwrite to replace it."
        )
    if record:
        _records[path.resolve()] = record.file
    return path


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, partial(xxh3_128, bytes(path.resolve()))).hexdigest()


def _note(path: Path) -> None:
    """Where the cache cannot be written, repeating the command takes --overwrite."""
    if record := _records.pop(path, None):
        with suppress(OSError):
            record.parent.mkdir(parents=True, exist_ok=True)
            with record.open("a") as lines:
                lines.write(f"{_checksum(path)}\n")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file that takes the place of `path` if the block ends well."""
    if _is_stream(path):
        yield path
        return
    target = path.resolve()
    temporary = target.with_name(f".{secrets.token_hex(6)}.partial{target.suffix}")
    try:
        target.parent.mkdir(exist_ok=True)
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
        _note(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        temporary.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which must be written to and never replaced."""
    return path.is_fifo() or path.is_char_device() or str(path) in ("/dev/stdout", "/dev/stderr")
