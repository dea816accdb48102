"""What `tune` found: each method's trials, and the settings that a row takes from them."""

from pathlib import Path
from typing import Annotated

import msgspec

from goso_bench.errors import GosoError
from goso_models.reproduce.plan import BackbonePlan, Changes, Plan, Row
from goso_models.text_files import read_json

FORMAT_VERSION = 1


class Trial(msgspec.Struct, frozen=True):
    settings: Changes
    map: float  # the mean over the validation splits


class Choice(msgspec.Struct, frozen=True):
    row: Row
    trials: Annotated[list[Trial], msgspec.Meta(min_length=1)]

    @property
    def best(self) -> Trial:
        return max(self.trials, key=lambda trial: trial.map)


class Tuned(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    splits: list[str]
    recipe: str
    settings: Changes
    backbones: dict[str, BackbonePlan]
    choices: list[Choice]

    def settings_for(self, row: Row, plan: Plan) -> Changes:
        tried = tuned_as(row, plan)
        conditions = self.recipe, self.settings, self.backbones.get(tried.backbone)
        if conditions == (plan.recipe, plan.settings, plan.backbones[tried.backbone]):
            for choice in self.choices:
                if choice.row == tried:
                    return choice.best.settings
        raise GosoError(f"{row.label} on {row.backbone} was not tuned as this plan has it. Run `tune` with this plan.")


def tuned_as(row: Row, plan: Plan) -> Row:
    """An ablation takes the settings of the whole method, and LVIS those of COCO. Another head or K is tuned apart."""
    if plan.tune_on:
        return Row("coco", plan.tune_on, row.method)
    return Row("coco", row.backbone, row.method, row.settings if "head" in row.changes else "{}", True, row.rerank)


def read_tuned(path: Path) -> Tuned:
    return read_json(path, Tuned, FORMAT_VERSION)
