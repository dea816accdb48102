"""The paper's claims, each as a paired comparison of mAP."""

from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from goso_bench.leaderboard import Difference, Entry, class_differences, holm, is_significant
from goso_bench.leaderboard.paired import sign_flip_test
from goso_models.reproduce.plan import Plan, Row, SplitRole

Verdict = Literal["supported", "contradicted", "inconclusive"]


class _Claim(NamedTuple):
    text: str
    better: dict[str, Any]  # fields of a Row
    worse: dict[str, Any]
    group: str = "all"


_SEA, _FT, _FROZEN = {"method": "sea"}, {"method": "ft"}, {"method": "frozen"}
_ON_EACH_BACKBONE = [
    _Claim("SEA beats SA", _SEA, {"method": "sa"}),
    _Claim("SA beats AAF", {"method": "sa"}, {"method": "aaf"}),
    _Claim("SEA-Net beats TFA", _SEA, {"method": "tfa"}),
    _Claim("SEA-Net beats FT", _SEA, _FT),
    _Claim("SEA-Net beats frozen", _SEA, _FROZEN),
    _Claim("FT helps known classes", _FT, _FROZEN, "known"),
    _Claim("FT hurts unknown classes", _FROZEN, _FT, "unknown"),
    _Claim("OSF helps unknown classes", _SEA, _SEA | {"osf": False}, "unknown"),
    _Claim("All stages beat the last alone", _SEA, _SEA | {"settings": '{"stages": [4]}'}),
]


class Finding(NamedTuple):
    """A positive difference agrees with the paper."""

    claim: str
    difference: Difference  # of each class's mean over `parts`
    parts: dict[str, float]  # by backbone, or by method for a claim about backbones
    adjusted_p_value: float | None

    @property
    def verdict(self) -> Verdict:
        if not is_significant(self.adjusted_p_value):
            return "inconclusive"
        return "supported" if self.difference.difference > 0 else "contradicted"


def judge_claims(plan: Plan, entries: Mapping[Row, Entry], split: SplitRole) -> list[Finding]:
    """Those that the rows at hand can test, with Holm's correction over all of them."""
    findings = []
    for text, group, pairs in _comparisons(plan, split):
        by_part = {
            part: classes
            for part, (better, worse) in pairs.items()
            if better in entries and worse in entries
            if (classes := class_differences(entries[better], entries[worse], "map", group))
        }
        if by_part:
            counts = [row.queries for row in next(iter(by_part.values()))]
            means = [fmean(row.difference for row in rows) for rows in zip(*by_part.values(), strict=True)]
            parts = {part: fmean([row.difference for row in classes], counts) for part, classes in by_part.items()}
            findings.append(Finding(text, sign_flip_test(means, counts), parts, None))
    adjusted = holm([finding.difference.p_value for finding in findings])
    return [finding._replace(adjusted_p_value=p_value) for finding, p_value in zip(findings, adjusted, strict=True)]


def _comparisons(plan: Plan, split: SplitRole) -> Iterator[tuple[str, str, dict[str, tuple[Row, Row]]]]:
    for claim in _ON_EACH_BACKBONE:
        rows = [Row(split, backbone, "") for backbone in plan.backbones]
        yield (
            claim.text,
            claim.group,
            {row.backbone: (replace(row, **claim.better), replace(row, **claim.worse)) for row in rows},
        )
    standing_for: dict[str | None, str] = {backbone.family: label for label, backbone in plan.backbones.items()}
    for families in (("Swin", "DeiT"), ("DeiT", "ResNet")):
        if set(families) <= standing_for.keys():
            better, worse = (standing_for[family] for family in families)
            pairs = {method: (Row(split, better, method), Row(split, worse, method)) for method in ("frozen", "sea")}
            yield f"{better} beats {worse}", "all", pairs
