"""A plan: which rows each table has. Two ship with the package, and users can write their own."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from goso_bench.errors import GosoError, check_choice
from goso_bench.splits.rules import QuerySet
from goso_models.text_files import read_toml

SHIPPED = Path(__file__).with_name("plans")

SplitRole = Literal["coco", "lvis"]
Changes = dict[str, Any]

_Names = Annotated[list[str], Meta(max_length=100)]
# A table's name is that of its files, beside the page and the claims.
_TableName = Annotated[str, Meta(pattern=r"(?i)^(?!(readme|claims-coco|claims-lvis)\Z)\w[\w-]*\Z")]


class _Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class BackbonePlan(_Strict, frozen=True):
    name: str
    checkpoint: str | None = None
    family: Literal["ResNet", "DeiT", "Swin"] | None = None  # It stands for its family in the claim about backbones.


class RowsPlan(_Strict, frozen=True):
    """Each of `methods` on each of `backbones`."""

    backbones: _Names
    methods: _Names
    settings: Changes = {}
    seeds: Annotated[int, Meta(ge=1, le=100)] = 1
    osf: bool = True
    rerank: Annotated[int, Meta(ge=1)] | None = None


class TablePlan(_Strict, frozen=True):
    title: str
    rows: list[RowsPlan]
    split: SplitRole = "coco"


class Row(msgspec.Struct, frozen=True, omit_defaults=True):
    """Equal rows of several tables are run once."""

    split: SplitRole
    backbone: str  # its label in the plan
    method: str
    settings: str = "{}"  # as JSON, so that rows can be compared and hashed
    osf: bool = True
    rerank: int | None = None

    def __post_init__(self) -> None:
        dict(json.loads(self.settings))  # so that an edited file fails as it is read

    @property
    def changes(self) -> Changes:
        return dict(json.loads(self.settings))

    @property
    def label(self) -> str:
        """The method, and what sets the row apart."""
        changes = [
            f"{name} {'+'.join(map(str, value)) if isinstance(value, list) else value}"
            for name, value in self.changes.items()
        ]
        return ", ".join(
            [self.method, *changes, *["no OSF"] * (not self.osf), *[f"top {self.rerank}"] * bool(self.rerank)]
        )


class Plan(_Strict, frozen=True):
    backbones: dict[str, BackbonePlan]
    tables: dict[_TableName, TablePlan]
    queries: QuerySet = "large"
    recipe: str = "paper"
    settings: Changes = {}
    tuning: dict[str, list[Changes]] = {}
    tune_on: str | None = None  # Each method is tuned on this backbone alone, and all its rows take that choice.
    tuned: str | None = None  # a file that `tune` wrote, beside the plan

    def rows_of(self, table: str) -> dict[Row, int]:
        """With their numbers of seeds."""
        planned = self.tables[table]
        return {
            Row(
                planned.split,
                backbone,
                method,
                json.dumps(rows.settings, sort_keys=True),
                osf=rows.osf or method in ("frozen", "ft"),  # They have none to leave out.
                rerank=rows.rerank,
            ): rows.seeds
            for rows in planned.rows
            for backbone in rows.backbones
            for method in rows.methods
        }

    def rows(self) -> dict[Row, int]:
        """Of all tables, each with the most seeds that any asks for."""
        seeds: dict[Row, int] = {}
        for table in self.tables:
            for row, count in self.rows_of(table).items():
                seeds[row] = max(count, seeds.get(row, 0))
        return seeds


def plan_path(name: str) -> Path:
    path = Path(name) if name.endswith(".toml") else SHIPPED / f"{name}.toml"
    if not path.is_file():
        shipped = " or ".join(sorted(path.stem for path in SHIPPED.glob("*.toml")))
        raise GosoError(f"There is no plan {name!r}. Give {shipped}, or a .toml file.")
    return path


def read_plan(path: Path) -> Plan:
    try:
        plan = msgspec.convert(read_toml(path), Plan)
        rows = plan.rows()
    except (msgspec.ValidationError, TypeError) as error:
        raise GosoError(f"{path} is not a plan: {error}.") from None
    if plan.tune_on:
        check_choice(f"`tune_on` in {path}", plan.tune_on, list(plan.backbones))
    for row in rows:
        check_choice(f"A backbone in {path}", row.backbone, list(plan.backbones))
        if owned := {"seed", "osf"} & {*row.changes, *plan.settings}:
            raise GosoError(f"{path} has {min(owned)} among its settings. Give a row `seeds` or `osf` instead.")
    if len({(each.name, Path(each.checkpoint or "").name) for each in plan.backbones.values()}) < len(plan.backbones):
        raise GosoError(f"Two backbones in {path} share their name and checkpoint's name, so their entries would too.")
    families = [each.family for each in plan.backbones.values() if each.family]
    if len(set(families)) < len(families):
        raise GosoError(f"Two backbones in {path} have one `family`. Give it only to the one that stands for it.")
    if plan.tuning and (
        not all(plan.tuning.values())
        or "default" not in plan.tuning
        or len({len(trials) for trials in plan.tuning.values()}) > 1
    ):
        raise GosoError(f"[tuning] in {path} needs a `default` list, and as many trials for every method.")
    return plan
