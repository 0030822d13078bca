"""hiczarr beside the tools that it would replace."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import LABELS, Bench, Row, faster, speed, within
from benchmarks.measure import Cost, hiczarr
from benchmarks.scale import deep_cells


@speed("Reading read pairs")
def ingest(bench: Bench) -> Iterator[Row]:
    pairs = bench.inputs.files("ramani2017", "pairs")
    ours, theirs = bench.ingest(bench.new("pairs.zarr"), pairs), bench.peer("cooler_cload", pairs)
    yield faster("`ingest`, 51 M read pairs", ours, "`cooler cload pairs`", theirs)

    barcoded = bench.inputs.files("ramani2017", "barcoded")
    options = ("--library", "", "--min-barcode-contacts", 1)
    once = bench.ingest(bench.new("pairs.zarr"), barcoded, *options)
    yield within("`ingest`, the same in one barcoded file", once, "a file a cell", ours)

    def repeat(folder: Path) -> None:
        shutil.copytree(barcoded, folder, dirs_exist_ok=True)
        with (folder / "contacts/library.pairs.gz").open("ab") as file:
            for _ in range(9):
                file.write((barcoded / "contacts/library.pairs.gz").read_bytes())

    tenfold = bench.ingest(
        bench.new("pairs.zarr"), bench.inputs.once(f"{barcoded.name}-tenfold", repeat), *options
    )
    yield within("`ingest`, that file ten times over", tenfold, "once", once)


@speed("From contacts to embeddings and models")
def pipeline(bench: Bench) -> Iterator[Row]:
    store = bench.ingested("ramani2017")
    impute = hiczarr("impute", store, "--method", "schicluster")
    both = impute + hiczarr("embed", store, "--method", "pca")
    whole = bench.peer("schicluster_embed", bench.inputs.files("ramani2017", "triples"))
    theirs = Cost(whole.seconds - whole.json["kmeans_seconds"], whole.memory)
    peer = "scHiCluster, less its k-means"
    yield faster("`impute` and `embed --method pca`", both, peer, theirs)

    hiczarr("impute", store, "--method", "schicstackl")
    for model in ("stack", "scann"):
        cost = hiczarr("classify", store, *LABELS, "--model", model)
        yield within(f"`classify --model {model}`, imputed", cost, "impute and pca", both)
    cost = hiczarr("classify", store, *LABELS)
    yield within("`classify`", cost, peer, theirs)

    for work, arguments in (
        ("embed --method hicrep-mds", ["embed", store, "--method", "hicrep-mds"]),
        ("report", ["report", store, "--out", bench.scratch / "report.html"]),
        ("export --to h5ad", ["export", store, "--to", "h5ad", "--out", bench.new("c.h5ad")]),
        (
            "export --to pseudobulk",
            ["export", store, "--to", "pseudobulk", "--by", "label", "--out", bench.new("bulk")],
        ),
    ):
        yield within(f"`{work}`", hiczarr(*arguments), "`impute`", impute)


@speed("Imputing at fine resolution")
def gaussian(bench: Bench) -> Iterator[Row]:
    for size, name, cells in ((100_000, "100 kb", 12), (25_000, "25 kb", 2)):
        store = bench.new("nagano.zarr")
        inputs = bench.inputs.files("nagano2017", cells=cells)
        bench.ingest(store, inputs, "--resolution", size)
        ours = hiczarr("impute", store, "--method", "gaussian", "--max-distance", "10Mb")
        theirs = bench.peer("gaussian", store, "--resolution", size, seconds="kernel_seconds")
        work = f"`impute --method gaussian`, {cells} cells of `nagano2017` at {name}"
        yield faster(work, ours, "schicluster-rs, less its files", theirs)

    # The peer is too slow for whole genomes of such cells.
    store = bench.new("deep.zarr")
    bench.ingest(store, deep_cells(bench, 4, slice(16, 19)), "--resolution", "10kb")
    ours = hiczarr("impute", store, "--method", "gaussian", "--max-distance", "5Mb")
    sizes = "--resolution", 10_000, "--max-distance", 5_000_000
    theirs = bench.peer("gaussian", store, *sizes, seconds="kernel_seconds")
    work = "the same at 10 kb to 5 Mb, chr17 to chr19 of 4 simulated cells of a million pairs"
    yield faster(work, ours, "schicluster-rs, less its files", theirs)


@speed("BandNorm")
def bandnorm(bench: Bench) -> Iterator[Row]:
    store = bench.ingested("ramani2017")
    ours = hiczarr("embed", store, "--method", "pca", "--imputation", "bandnorm")
    theirs = bench.peer("bandnorm", bench.inputs.files("ramani2017"))
    peer = "bandnorm-rs and scikit-learn, less its reading"
    yield faster("`bandnorm` and PCA", ours, peer, theirs)
