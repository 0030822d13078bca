"""Measure clustering on real cells, and write the tables of docs/clustering.md and docs/papers.md.

    python scripts/clustering_accuracy.py DATA EXPORTER WORK [--peers PYTHON] [--tables NAME ...]

DATA holds ramani2017/ and lee2019/. EXPORTER is the script that writes a data set as text files.
PYTHON has the hicrep package. Stores are kept in WORK, so a second run only reads them.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

import hiczarr
from hiczarr.dataset.cells import Cells
from hiczarr.store.store import Store

ROOT = Path(__file__).parents[1]
PAGES = {
    "clustering": "clustering.md",
    "scc": "clustering.md",
    "ramani": "papers.md",
    "libraries": "papers.md",
}

Table = list[Sequence[str]]


@dataclass(frozen=True)
class Studies:
    data: Path
    exporter: Path
    work: Path

    def whole(self, study: str) -> Path:
        return self._store(study, study, [(self._cells(study), None, 0)])

    def libraries(self, study: str, *names: str) -> Path:
        cells = self._cells(study)
        chosen = cells[cells.batch.isin(names)]
        return self._store("-".join([study, *names]), study, [(chosen, None, 0)])

    def thinned(self, study: str, depth: int, seed: int) -> Path:
        return self._store(f"{study}-{depth}-{seed}", study, [(self._cells(study), depth, seed)])

    def half_thinned(self, study: str, depth: int, seed: int) -> Path:
        cells = self._cells(study)
        half = cells.sample(frac=0.5, random_state=seed)
        parts = [(half, depth, seed), (cells.drop(half.index), None, 0)]
        return self._store(f"{study}-half-{depth}-{seed}", study, parts)

    def _cells(self, study: str) -> pd.DataFrame:
        return pd.read_csv(self.data / study / "cells.tsv", sep="\t", dtype=str)

    def _store(
        self, name: str, study: str, parts: list[tuple[pd.DataFrame, int | None, int]]
    ) -> Path:
        """Each part is some cells, the depth to thin them to, and the seed of that."""
        path = self.work / f"{name}.zarr"
        if not (Store.exists(path) and Store.open(path).runs("qc")):
            files = []
            for cells, depth, seed in parts:
                folder = self._export(study, depth, seed)
                files += [folder / "contacts" / f"{cell}.txt" for cell in cells.cell]
            table = pd.concat([cells for cells, _, _ in parts], ignore_index=True)
            hiczarr.ingest(
                path, sorted(files, key=lambda f: f.name), genome="hg19", cells=table, no_qc=True
            )
        return path

    def _export(self, study: str, depth: int | None, seed: int) -> Path:
        folder = self.work / f"{study}-binned{f'-{depth}-{seed}' if depth else ''}"
        if not folder.exists():
            draft, thin = folder.with_suffix(".partial"), ["--thin", depth, "--seed", seed]
            command = [self.exporter, self.data / study, draft, "--layout", "binned"]
            subprocess.run([sys.executable, *map(str, command + thin * bool(depth))], check=True)
            draft.rename(folder)
        return folder


def clustering(studies: Studies, seeds: Sequence[int]) -> Table:
    def row(case: str, options: str, stores: Iterable[Path], **given: object) -> list[str]:
        found = [hiczarr.cluster(store, label="label", **given).description for store in stores]
        counts = ", ".join(str(len(result.sizes)) for result in found)
        scores = ", ".join(f"{result.metrics.ari.value:.3f}" for result in found)
        return [case, f"`{options}`" if options else "", counts, scores]

    ramani = studies.whole("ramani2017")
    shallow = [studies.thinned("lee2019", 5000, seed) for seed in seeds]
    mixed = [studies.half_thinned("lee2019", 50_000, seed) for seed in seeds]
    return [
        ["cells", "options", "clusters", "ARI"],
        row(
            "`ramani2017`",
            "--embedding pca --method kmeans --clusters 4",
            [ramani],
            embedding="pca",
            method="kmeans",
            clusters=4,
        ),
        row("`ramani2017`", "--clusters 4", [ramani], clusters=4),
        row("`ramani2017`", "", [ramani]),
        row("`lee2019`", "", [studies.whole("lee2019")]),
        row("`lee2019`, a random half thinned to 50,000", "", mixed),
        row("`lee2019` thinned to 5,000", "--clusters 4", shallow, clusters=4),
        row("`lee2019` thinned to 5,000", "", shallow),
    ]


def scc(studies: Studies, python: Path) -> Table:
    table: Table = [["cells", "pairs", "largest difference from `hicrep`"]]
    for study in ("ramani2017", "lee2019"):
        store = studies.whole(study)
        command = [python, ROOT / "scripts" / "peers" / "hicrep_scc.py", store]
        peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        data = hiczarr.embed(store, method="hicrep-mds").data
        files = [
            Path(file).name for b in Cells.of(Store.open(store)).batches for file in b.cells.files
        ]
        rows = np.searchsorted(data.load("sample"), [files.index(file) for file in peer["files"]])
        ours = data.load("scc")[tuple(zip(*combinations(rows, 2), strict=True))]
        table.append([f"`{study}`", str(len(ours)), f"{np.abs(ours - peer['scc']).max():.0e}"])
    return table


def comparison(store: Path) -> Table:
    """Every method, and the papers' two under their own protocol as well."""
    ours = hiczarr.compare(store, label="label", folds_from="fold")
    theirs = hiczarr.compare(
        store, label="label", folds_from="fold", methods="stack,scann", embed_together=True
    )
    table: Table = [["method", "pipeline", "accuracy", "balanced accuracy", "ARI", "NMI"]]
    for row in (*theirs.findings.rows, *ours.findings.rows):
        estimates = (
            row.metrics.accuracy,
            row.metrics.balanced_accuracy,
            row.metrics.ari,
            row.metrics.nmi,
        )
        table.append([f"`{row.method}`", row.pipeline, *(f"{e.value:.3f}" for e in estimates)])
    return table


def publish(name: str, table: Table) -> None:
    """Print a table, and put it between its page's `<!-- name -->` and `<!-- end -->`."""
    header, *rows = table
    text = "".join(f"| {' | '.join(line)} |\n" for line in (header, ["---"] * len(header), *rows))
    print(text)
    page = ROOT / "docs" / PAGES[name]
    place = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    page.write_text(place.sub(lambda _: text, page.read_text(), count=1))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("data", "exporter", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--peers", type=Path, help="without it, SCC is not compared")
    parser.add_argument("--tables", nargs="+", choices=PAGES, default=list(PAGES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="of the thinning")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    studies = Studies(args.data, args.exporter, args.work)

    if "clustering" in args.tables:
        publish("clustering", clustering(studies, args.seeds))
    if "scc" in args.tables and args.peers:
        publish("scc", scc(studies, args.peers))
    if "ramani" in args.tables:
        publish("ramani", comparison(studies.whole("ramani2017")))
    if "libraries" in args.tables:
        publish("libraries", comparison(studies.libraries("ramani2017", "ML1", "ML3")))


if __name__ == "__main__":
    main()
