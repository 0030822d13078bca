"""Copying, withdrawing and merging."""

from collections.abc import Iterator

from benchmarks.bench import Bench, Row, speed, within
from benchmarks.measure import Cost, hiczarr


@speed("Withdrawing and merging")
def merging(bench: Bench) -> Iterator[Row]:
    def best(verb: str, *arguments: object, store: object = None) -> Cost:
        """Of three tries, each into a new store."""
        before = [store] if store else []
        costs = (hiczarr(verb, *before, bench.new("new.zarr"), *arguments) for _ in range(3))
        return min(costs, key=lambda cost: cost.seconds)

    whole, halves = bench.ingested("ramani2017"), [bench.new("a.zarr"), bench.new("b.zarr")]
    for half, condition in zip(halves, ("fold<=2", "fold>2"), strict=True):
        hiczarr("copy", whole, half, "--where", condition)
    copy = best("copy", store=whole)
    withdrawal = best("copy", "--where", "fold>2", store=whole)
    yield within("`copy --where`, two folds of five", withdrawal, "`copy` of all", copy)
    yield within("`ingest` of the two parts", best("ingest", *halves), "`copy` of all", copy)
