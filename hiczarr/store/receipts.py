"""Receipts for the finished blocks of an unfinished run, from which a killed job resumes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from hiczarr.errors import DamageError
from hiczarr.schema.store import File, Receipt
from hiczarr.store.draft import Draft
from hiczarr.store.location import MAX_JSON_BYTES
from hiczarr.store.reader import describe, read_checked

T = TypeVar("T")
R = TypeVar("R")

FOLDER = "unfinished"


@dataclass(frozen=True)
class Block(Generic[T, R]):
    """A task that writes part of a draft, unless a receipt shows that it has been done."""

    draft: Draft
    task: Callable[[Draft, T], R]
    stage: str
    returns: Any

    def __call__(self, numbered: tuple[int, T]) -> tuple[dict[str, File], R, bool]:
        """The block's files, the task's result, and whether both come from an earlier job."""
        number, item = numbered
        part = self.draft.part()
        key = f"{part.path}/{FOLDER}/{self.stage}-{number}"
        if part.resumable and (receipt := self._earlier(key)):
            return receipt.files, TypeAdapter(self.returns).validate_python(receipt.result), True
        try:
            result = self.task(part, item)
            files = part.flush()
        finally:
            part.settle()
        if part.resumable:
            receipt = Receipt(files=files, result=to_jsonable_python(result))
            body = receipt.model_dump_json().encode()
            part.location.create(key, describe(body).digest.encode() + b"\n" + body)
        return files, result, False

    def _earlier(self, key: str) -> Receipt | None:
        location = self.draft.location
        digest, _, body = (location.get(key, MAX_JSON_BYTES) or b"").partition(b"\n")
        if digest != describe(body).digest.encode():
            return None
        try:
            receipt = Receipt.model_validate_json(body)
        except ValidationError:
            return None
        lost = []
        for name, file in receipt.files.items():
            try:
                read_checked(location, f"{self.draft.path}/{name}", file)
            except DamageError:
                lost.append(f"{self.draft.path}/{name}")
        if lost:
            location.delete([key, *lost])
        return None if lost else receipt


def clear_receipts(draft: Draft) -> None:
    draft.location.delete([file.key for file in draft.location.list(f"{draft.path}/{FOLDER}")])
