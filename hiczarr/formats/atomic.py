"""Files outside the store appear whole or not at all."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hiczarr.errors import InputError


def check_out(path: str | os.PathLike[str], *, overwrite: bool = True) -> Path:
    """Refuse a path that cannot be written. Call it before the long work starts."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder; name the file to write.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if _is_stream(path) else path.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission. Choose another place.")
    if path.is_file() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite to replace it.")
    return path


def check_folder(folder: Path, names: Iterable[str], overwrite: bool) -> list[Path]:
    """As `check_out`, for files in a folder that will be made with the first of them."""
    paths = [folder / name for name in names]
    if folder.is_dir():
        return [check_out(path, overwrite=overwrite) for path in paths]
    if folder.exists():
        raise InputError(f"{folder} is a file; name a folder to write to.")
    check_out(folder)
    return paths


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
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        temporary.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/stdout, which must be written to and never replaced."""
    return path.is_fifo() or path.is_char_device()
