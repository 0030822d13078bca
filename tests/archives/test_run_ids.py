"""A run keeps its id from one release to the next, unless its method has changed."""

from pathlib import Path

import pytest

import hiczarr
from hiczarr.schema.base import Parameters, declared
from hiczarr.schema.classify import ClassifyParameters, StackSettings
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe
from hiczarr.store.store import Store

ARCHIVE = Path(__file__).with_name("format-1.zip")


def test_every_archived_recipe_is_written_as_it_was():
    kinds = {kind.step: kind for kind in declared(Parameters)}
    for run in Store.open(ARCHIVE).runs():
        assert run.recipe.id == run.id
        assert run.parameters(kinds[run.step]).recorded() == run.recipe.parameters, run.recipe.title


def test_an_unused_option_renames_no_run():
    class Later(ImputeParameters):
        rounds: int = 3

    class LaterStack(StackSettings):
        rounds: int = 3

    before = Recipe.of(ImputeParameters.given()).id
    assert Recipe.of(Later.given()).id == before != Recipe.of(Later.given(rounds=4)).id
    models = [ClassifyParameters(label="x", model=kind()) for kind in (StackSettings, LaterStack)]
    assert Recipe.of(models[0]).id == Recipe.of(models[1]).id


@pytest.mark.parametrize("kind", declared(Parameters), ids=lambda kind: kind.step)
def test_each_step_lists_the_fields_of_its_first_release(kind):
    assert set() < set(kind.first_fields.split()) <= set(kind.model_fields)


REPEATED = {
    "impute schicluster": lambda study: study.impute(method="schicluster"),
    "impute schicstackl": lambda study: study.impute(method="schicstackl"),
    "impute bandnorm": lambda study: study.impute(method="bandnorm"),
    "impute none": lambda study: study.impute(method="none"),
    "impute gaussian": lambda study: study.impute(method="gaussian", max_distance="5Mb"),
    "embed pca": lambda study: study.embed(method="pca", components=3),
    "embed kpca": lambda study: study.embed(method="kpca", components=3),
    "embed kpca landmarks": lambda study: study.embed(method="kpca", landmarks=8, components=3),
    "embed raw-pca": lambda study: study.embed(method="raw-pca", components=3),
    "embed decay": lambda study: study.embed(method="decay", components=3),
    "embed hicrep-mds": lambda study: study.embed(method="hicrep-mds", components=3),
    "classify stack": lambda study: study.classify(label="label", model="stack", folds=2),
    "classify scann": lambda study: study.classify(label="label", model="scann", folds=2, width=8),
}
PINNED = {
    "impute schicluster": "907759a50d13ecb4",
    "impute schicstackl": "1a109da8971f468c",
    "impute bandnorm": "5af8c44f05573da5",
    "impute none": "4ecbe2e67a26d8c7",
    "impute gaussian": "a5dd5d0257f9888b",
    "embed pca": "dd270a59cefd0177",
    "embed kpca": "eab7b7685829ab2a",
    "embed kpca landmarks": "f5a0bd3428ba0640",
    "embed raw-pca": "936a5797f7a3fba3",
    "embed decay": "ee40ad89ec1ef354",
    "embed hicrep-mds": "de4cbc895a0ea02c",
    "classify stack": "5f2e12e5bbb63982",
    "classify scann": "0d8b43357e25f3ed",
}
"""The ids that the first release gave."""


@pytest.mark.parametrize("name", REPEATED)
def test_an_archived_run_is_reused(name):
    # A zip file cannot be written to, so the call succeeds only by finding every run that it needs.
    assert REPEATED[name](hiczarr.open(ARCHIVE)).run.id == PINNED[name]
