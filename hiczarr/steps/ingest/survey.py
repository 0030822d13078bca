"""A first look at every file: its checksum and how to read it, or why it cannot be read."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from hiczarr.errors import InputError
from hiczarr.execution.executor import Executor
from hiczarr.formats.contacts.options import ReadOptions
from hiczarr.formats.contacts.paths import Input
from hiczarr.formats.contacts.recognition import Recogniser
from hiczarr.formats.contacts.rows import Source
from hiczarr.formats.contacts.streams import ChangedError, Checksum, stamp_of
from hiczarr.text import listed

_BLOCK = 256
_PROBLEMS_SHOWN, _FILES_NAMED = 10, 1000


@dataclass(frozen=True)
class Surveyed:
    input: Input
    size: int
    sha256: str
    sources: list[Source]


class BadFile(NamedTuple):
    shown: str
    problem: str


def survey(
    executor: Executor, inputs: list[Input], options: ReadOptions, *, checksums: bool
) -> tuple[list[Surveyed], list[BadFile]]:
    task = partial(_survey_block, options, checksums)
    step = min(_BLOCK, -(-len(inputs) // 16))
    blocks = [inputs[start : start + step] for start in range(0, len(inputs), step)]
    surveyed = executor.stream(task, blocks, "Checking files", 0, "threads", keep=True)
    found = list(chain.from_iterable(surveyed))
    good = [file for file in found if isinstance(file, Surveyed)]
    return good, [file for file in found if isinstance(file, BadFile)]


def _survey_block(
    options: ReadOptions, checksums: bool, inputs: list[Input]
) -> list[Surveyed | BadFile]:
    recognise, found = Recogniser(options), list[Surveyed | BadFile]()
    for file in inputs:
        try:
            stamp = stamp_of(file.path, file.shown)
            sources = recognise(file.path, file.shown)
            if checksums:
                checksum = Checksum.of(file.path, file.shown, stamp)
                sources = [replace(source, checksum=checksum) for source in sources]
                found.append(Surveyed(file, checksum.size, checksum.sha256, sources))
            else:
                found.append(Surveyed(file, 0, "", sources))
        except ChangedError:
            raise
        except InputError as error:
            found.append(BadFile(file.shown, str(error)))
    return found


def refusal(bad: list[BadFile], *, others: bool) -> InputError:
    """One error that names every bad file. `others` says whether there are good ones too."""
    them = "it" if len(bad) == 1 else "them"
    offer = f"To go on without {them}, give --skip-bad-files." * others
    if len(bad) == 1:
        return InputError(f"{bad[0].problem} {offer}".strip())
    alike: dict[str, list[BadFile]] = {}
    for file in sorted(bad):
        kind = re.sub(r"'[^']*'|[\d,]+", "", file.problem.replace(file.shown, ""))
        alike.setdefault(kind, []).append(file)
    lines, groups = [f"{len(bad):,} files cannot be used."], list(alike.values())
    for first, *rest in groups[:_PROBLEMS_SHOWN]:
        lines.append(f"  {first.problem}")
        if rest:
            lines.append(f"    Likewise {listed((file.shown for file in rest), _FILES_NAMED)}.")
    if rest := list(chain.from_iterable(groups[_PROBLEMS_SHOWN:])):
        lines.append(f"  Also {listed((file.shown for file in rest), _FILES_NAMED)}.")
    return InputError("\n".join([*lines, offer]).strip())
