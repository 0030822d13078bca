"""The cell tables that come with an ingest: checked before the commit, recorded after it."""

from collections import Counter
from dataclasses import dataclass, field

from hiczarr.dataset.edits import record_table, require_no_conflict
from hiczarr.dataset.table import JoinedTable, join_table
from hiczarr.execution.job import Job
from hiczarr.formats.cell_matching import without_library
from hiczarr.formats.cell_table import CellTable
from hiczarr.steps.ingest.plan import Unit
from hiczarr.store.store import Store


@dataclass
class Labels:
    tables: list[CellTable]
    units: list[Unit]
    library: str | None
    _joined: list[JoinedTable] = field(default_factory=list)

    def join(self, names: list[str], store: Store | None = None) -> None:
        """Match the tables to the names that the store will hold. One that fits none raises."""
        if self.tables:
            aliases = self._aliases(names)
            self._joined = [join_table(table, names, aliases) for table in self.tables]
        if store:
            for table in self._joined:
                require_no_conflict(store, table)

    def record(self, job: Job) -> None:
        for table in self._joined:
            record_table(job, table)

    def _aliases(self, names: list[str]) -> dict[str, str]:
        """Files' names, and names without their library, where they mean one cell."""
        singles = [u for u in self.units if not u.barcoded and u.sources[0].member is None]
        pairs = [(unit.files[0].input.path.name, unit.name) for unit in singles]
        prefixes = {unit.prefix(self.library) for unit in self.units if unit.barcoded}
        for prefix in filter(None, {*prefixes, self.library}):
            pairs += without_library(names, prefix)
        uses = Counter(alias for alias, _ in pairs)
        return {alias: name for alias, name in pairs if uses[alias] == 1}
