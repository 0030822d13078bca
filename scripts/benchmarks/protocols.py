"""The default model on cells of another protocol, and its time with many types."""

from pathlib import Path
from typing import Any

import cooler
import numpy as np
import pandas as pd

import hiczarr
from benchmarks import measure
from benchmarks.bench import Bench, Row, Rows, accuracy, speed, within
from benchmarks.inputs import thinned, write_rows
from benchmarks.references import _PROTOCOLS, _predicted

_JUDGED = {"together": False, "alone": True}
_MAPS = ("GM12878", "HMEC", "H1")


def _model(store: Path, **options: Any) -> Any:
    return hiczarr.classify(store, label="label", folds_from="fold", **options)


@accuracy("The default model under another protocol")
def default_protocols(bench: Bench) -> Rows:
    deep, folds = bench.store("lee2019"), sorted(set(bench.inputs.table("lee2019").fold))
    models = {f"fold={fold}": _model(deep, where=f"fold!={fold}") for fold in folds}
    for name, protocol in _PROTOCOLS.items():
        stores = [bench.store("lee2019", depth=10_000, seed=s, **protocol) for s in bench.seeds]
        row: dict[str, object] = {"cells": name}
        for judged, alone in _JUDGED.items():
            found = pd.concat(
                _predicted(store, model, where=fold, cell_by_cell=alone)
                for store in stores
                for fold, model in models.items()
            )
            row[f"named, {judged}"] = np.mean(found.predicted == found.label)
        yield row


def _draws(bench: Bench, seed: int) -> Path:
    """A store of 40 draws of 10,000 contacts from each bulk map."""

    def write(folder: Path) -> None:
        random = np.random.default_rng(seed)
        for name in _MAPS:
            path = bench.inputs.data / f"bulk/maps/{name}.cool"
            pixels = cooler.Cooler(str(path)).pixels(join=True)[:]
            rows = pixels.rename(columns={"start1": "pos1", "start2": "pos2"})
            rows = rows[["chrom1", "pos1", "chrom2", "pos2", "count"]]
            for number in range(40):
                write_rows(thinned(rows, 10_000, random), folder / f"{name}-{number}.txt")

    folder, store = bench.inputs.once(f"bulk-draws-{seed}", write), bench.new(f"{seed}.zarr")
    names = pd.Series([file.stem for file in folder.iterdir()])
    cells = pd.DataFrame({"cell": names, "label": names.str.partition("-")[0]})
    hiczarr.ingest(store, folder, genome="hg19", cells=cells, no_qc=True)
    return store


@accuracy("The default model on another laboratory's contacts")
def default_laboratories(bench: Bench) -> Rows:
    lines, cortex = _model(bench.store("ramani2017")), _model(bench.store("lee2019"))
    draws = [_draws(bench, seed) for seed in bench.seeds]
    shallow = [bench.store("ramani2017", depth=1500, seed=seed) for seed in bench.seeds]
    drawn, strangers = (
        {
            judged: pd.concat(_predicted(store, model, cell_by_cell=alone) for store in stores)
            for judged, alone in _JUDGED.items()
        }
        for model, stores in ((lines, draws), (cortex, shallow))
    )
    for name in _MAPS:
        wanted = name if name in lines.card.classes else "unknown"
        shares = {k: np.mean(f.predicted[f.label == name] == wanted) for k, f in drawn.items()}
        yield {"model of": "`ramani2017`", "query": f"draws of {name}", "called": wanted} | shares
    shares = {judged: np.mean(found.predicted == "unknown") for judged, found in strangers.items()}
    yield {"model of": "`lee2019`", "query": "`ramani2017` at 1,500", "called": "unknown"} | shares


@speed("Many types")
def many_types(bench: Bench) -> Rows:
    """Real cells under arbitrary labels, which cost as much time as true ones."""
    store, costs = bench.ingested("ramani2017"), []
    names = hiczarr.cells(store)["cell"].sample(frac=1, random_state=0)
    for cells, types in ((600, 10), (600, 100), (900, 300)):
        labelled = names[:cells]
        types = min(types, len(labelled) // 3)
        labels = {f"t{len(costs)}": np.arange(len(labelled)) % types}
        hiczarr.cells(store, cells=pd.DataFrame({"cell": labelled, **labels}))
        only = "--where", f"cell={','.join(labelled)}"
        costs.append(measure.hiczarr("classify", store, "--label", *labels, *only))
        work = f"`classify`, {len(labelled)} cells of {types} types"
        if len(costs) == 1:
            yield Row(work, str(costs[0]))
        else:
            yield within(work, costs[-1], "10 types", costs[0])
