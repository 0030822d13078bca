"""A first look at every file: its checksum, and how to read it."""

import hashlib
from dataclasses import dataclass
from functools import partial
from itertools import chain

from hiczarr.execution.executor import Executor
from hiczarr.formats.contacts.options import ReadOptions
from hiczarr.formats.contacts.paths import Input
from hiczarr.formats.contacts.recognition import Recogniser
from hiczarr.formats.contacts.rows import Source

_BLOCK = 256


@dataclass(frozen=True)
class Surveyed:
    input: Input
    size: int
    sha256: str
    sources: list[Source]


def survey(
    executor: Executor, inputs: list[Input], options: ReadOptions, *, checksums: bool
) -> list[Surveyed]:
    task = partial(_survey_block, options, checksums)
    step = min(_BLOCK, -(-len(inputs) // 16))
    blocks = [inputs[start : start + step] for start in range(0, len(inputs), step)]
    surveyed = executor.stream(task, blocks, "Checking files", 0, "threads", keep=True)
    return list(chain.from_iterable(surveyed))


def checksum(file: Input) -> tuple[int, str]:
    """A file's size and SHA-256."""
    digest, size = hashlib.sha256(), 0
    with file.path.open("rb", buffering=0) as stream:
        while piece := stream.read(2**20):
            digest.update(piece)
            size += len(piece)
    return size, digest.hexdigest()


def _survey_block(options: ReadOptions, checksums: bool, inputs: list[Input]) -> list[Surveyed]:
    recognise = Recogniser(options)
    sources = [recognise(file.path, file.shown) for file in inputs]
    return [
        Surveyed(file, *(checksum(file) if checksums else (0, "")), found)
        for file, found in zip(inputs, sources, strict=True)
    ]
