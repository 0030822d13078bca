"""An open store, with every verb as a method."""

from html import escape

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.naming import chosen_clustering, chosen_embedding, warn_if_outdated
from hiczarr.errors import InputError
from hiczarr.genome import format_size
from hiczarr.schema.store import Run
from hiczarr.steps.admin.copy import copy
from hiczarr.steps.admin.gc import gc
from hiczarr.steps.admin.info import info
from hiczarr.steps.admin.log import log
from hiczarr.steps.admin.tag import tag
from hiczarr.steps.admin.verify import verify
from hiczarr.steps.cells import cells
from hiczarr.steps.classify import classify
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.cluster import cluster
from hiczarr.steps.cluster.result import Clustering
from hiczarr.steps.compare import compare
from hiczarr.steps.compare.result import Comparison
from hiczarr.steps.embed import embed
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.export import export
from hiczarr.steps.impute import impute
from hiczarr.steps.ingest import ingest
from hiczarr.steps.predict import predict
from hiczarr.steps.predict.result import Prediction
from hiczarr.steps.qc import qc
from hiczarr.steps.reference import reference
from hiczarr.steps.reference.result import BulkReference
from hiczarr.steps.report import report
from hiczarr.steps.score import read_scores, score, stored_scores
from hiczarr.steps.score.result import Scores
from hiczarr.store.store import Store, Where

_RESULTS_SHOWN = 20


class Study:
    """A store. It keeps nothing but the place, so each call sees what others have added.

    The verbs make a result or reuse it. The nouns only read one: the one that a tag or id names,
    or else the newest.
    """

    def __init__(self, store: Where) -> None:
        self.location = Store.open(store).location

    ingest = ingest
    impute = impute
    embed = embed
    classify = classify
    reference = reference
    predict = predict
    cluster = cluster
    score = score
    compare = compare
    report = report
    export = export
    cells = cells
    qc = qc
    info = info
    log = log
    tag = tag
    copy = copy
    verify = verify
    gc = gc

    def embedding(self, name: str | None = None) -> Embedding:
        return Embedding.of(*self._stored("embed", name))

    def model(self, name: str | None = None) -> Classification | BulkReference:
        store = Store.open(self)
        run = store.resolve(name) if name else store.latest_model()
        if run and run.step == "reference":
            return BulkReference.open(store, run)
        return Classification.of(*self._stored("classify", name))

    def prediction(self, name: str | None = None) -> Prediction:
        return Prediction.of(*self._stored("predict", name))

    def clustering(self, name: str | None = None) -> Clustering:
        return Clustering.of(*self._stored("cluster", name))

    def comparison(self, name: str | None = None) -> Comparison:
        return Comparison.of(*self._stored("compare", name))

    def scores(self, name: str | None = None) -> Scores:
        """`name` may also be a kind, such as `compartments`."""
        found = stored_scores(Store.open(self), name) if name else None
        return found or read_scores(*self._stored("score", name))

    def _stored(self, step: str, name: str | None) -> tuple[Store, Run]:
        store = Store.open(self)
        if step == "embed":
            run = chosen_embedding(store, name)
        elif name:
            run = store.resolve(name, step)
        else:
            run = chosen_clustering(store) if step == "cluster" else store.latest(step)
        if run is None:
            raise InputError(f"{self.location} holds no result of `{step}` yet.")
        warn_if_outdated(run, Cells.of(store))
        return store, run

    def __repr__(self) -> str:
        return f"hiczarr.open({str(self.location)!r})"

    def _repr_html_(self) -> str:
        found = self.info()
        facts = (
            f"{found.cells:,} cells, {found.passed_qc:,} passing quality control; {found.genome} "
            f"at {format_size(found.resolution)}; columns: {', '.join(found.columns) or 'none'}"
        )
        own = [result for result in found.results if not result.aside]
        rows = [
            (result.id, result.title, ", ".join(result.tags), "; ".join(result.outdated))
            for result in own[-_RESULTS_SHOWN:]
        ]
        head = "<tr><th>run</th><th>result</th><th>tags</th><th>outdated</th></tr>"
        body = "".join(f"<tr><td>{'</td><td>'.join(map(escape, row))}</td></tr>" for row in rows)
        table = f"<table>{head}{body}</table>" if rows else ""
        return f"<p><b>{escape(found.location)}</b><br>{escape(facts)}</p>{table}"


def open(store: Where) -> Study:
    """Open the store in a folder, a zip file, a bucket or on a web server.

    `hiczarr.ingest` makes a new one.
    """
    return Study(store)
