"""What a change to the cell table, and a choice of quality rules, record."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from hiczarr.schema.base import Document, Parameters


class TableParameters(Parameters):
    step: ClassVar[str] = "table"
    first_fields: ClassVar[str] = "source columns removed"

    source: str
    """The step that the values came from; `cells` for a user's table."""
    columns: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class TableChange(Document):
    """The values that one update changed. The cell table is all changes, applied in log order."""

    step: ClassVar[str] = "table"
    key: ClassVar[str] = "change"

    removed: list[str] = Field(default_factory=list)
    """Columns to remove, before `values` apply."""
    values: dict[str, dict[str, str | None]] = Field(default_factory=dict)
    """By column and then by cell name, the new value. Null leaves the cell without one."""
    file: str | None = None
    """A hash of the user and the path of the file that gave them, to know that file again."""


class Thresholds(Parameters):
    """Limits that a cell must meet, each inclusive. Null sets no limit."""

    min_contacts: int | None = Field(None, ge=0)
    max_contacts: int | None = Field(None, ge=1)
    min_cis_share: float | None = Field(None, ge=0, le=1)
    min_short_range_share: float | None = Field(None, ge=0, le=1)
    max_short_range_share: float | None = Field(None, ge=0, le=1)
    max_empty_chromosomes: int | None = Field(None, ge=0)


class Rules(Thresholds):
    """The quality rules. Those of a store's latest `qc` run are in force."""

    step: ClassVar[str] = "qc"
    first_fields: ClassVar[str] = (
        "min_contacts max_contacts min_cis_share min_short_range_share max_short_range_share "
        "max_empty_chromosomes"
    )

    @staticmethod
    def breach(rule: str, limit: float) -> str:
        """A broken rule in words, such as `under 1,000 contacts`."""
        bound, _, measure = rule.partition("_")
        side, words = "under" if bound == "min" else "over", measure.replace("_", " ")
        if measure.endswith("share"):
            return f"{words.replace('short ', 'short-')} {side} {limit:g}"
        return (
            "an empty chromosome" if limit == 0 and side == "over" else f"{side} {limit:,} {words}"
        )

    @model_validator(mode="after")
    def _leave_room(self) -> Self:
        for measure in ("contacts", "short_range_share"):
            low, high = getattr(self, f"min_{measure}"), getattr(self, f"max_{measure}")
            if low is not None and high is not None and low > high:
                option = measure.replace("_", "-")
                raise ValueError(f"--min-{option} {low} is above --max-{option} {high}.")
        return self


class Exclusions(Document):
    """The cells that users have made to fail. The newest `qc` run lists them all."""

    step: ClassVar[str] = "qc"
    key: ClassVar[str] = "exclusions"

    reasons: dict[str, str]
    """By cell name."""


Preset = Literal["default", "scann", "none"]
PRESETS: dict[str, dict[str, int]] = {
    "default": {"min_contacts": 1000},
    "scann": {"min_contacts": 5000, "max_empty_chromosomes": 0},
    "none": {},
}


class RuleChange(Thresholds):
    """What a user asks of the rules: a preset to start again from, and limits to set."""

    preset: Preset | None = None

    def applied_to(self, rules: Rules) -> Rules:
        start = PRESETS[self.preset] if self.preset else rules.model_dump()
        return Rules.given(**start | self.model_dump(exclude={"preset"}, exclude_none=True))
