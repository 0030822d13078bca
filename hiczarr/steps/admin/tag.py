"""`tag`: names for runs."""

import logging
import re

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.naming import warn_if_outdated
from hiczarr.errors import InputError
from hiczarr.schema.store import SOURCE_STEPS, TAG_PATTERN, Run, Tag
from hiczarr.store.store import Store, Where

logger = logging.getLogger(__name__)


def tag(
    store: Where, name: str | None = None, run: str | Run | None = None, *, delete: bool = False
) -> dict[str, str]:
    """Name a run, by default the newest model, and return the run id of every tag.

    A tag can be moved or deleted; `log` keeps what it named. Without a name, nothing changes.
    """
    opened = Store.open(store)
    if name is None:
        if delete:
            raise InputError("--delete needs the name of a tag.")
        return opened.tags
    if not re.fullmatch(TAG_PATTERN, name) or re.fullmatch(r"[0-9a-f]{16}", name):
        raise InputError(
            f"{name!r} cannot be a tag. Use up to 64 letters, digits, dots, dashes and "
            "underscores, starting with a letter or digit, and no run's id."
        )
    if delete and (run or name not in opened.tags):
        raise InputError("--delete takes no run." if run else f"There is no tag {name!r}.")

    wanted = run.id if isinstance(run, Run) else run
    target = None if delete else (opened.resolve(wanted) if wanted else _newest_result(opened))
    run_id, before = target.id if target else None, opened.tags.get(name)

    def decide() -> Tag | None:
        if run_id:
            opened.resolve(run_id)  # It may have been dropped meanwhile.
        return None if opened.tags.get(name) == run_id else Tag(name=name, run=run_id)

    if target:
        warn_if_outdated(target, Cells.of(opened))
    opened.record(decide)
    if target:
        logger.info("%s names %s, run %s.", name, target.recipe.title, target.id)
    if before not in (None, run_id):
        logger.info("%s named run %s until now.", name, before)
    return opened.tags


def _newest_result(store: Store) -> Run:
    if model := store.latest_model():
        return model
    results = [run for run in store.runs() if run.step not in SOURCE_STEPS]
    if not results:
        raise InputError(f"{store.location} has no result to tag yet.")
    return results[-1]
