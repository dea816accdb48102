"""An entry: one method's figures on one board. The published JSON Schema is made from these types."""

import hashlib
import json
import re
import unicodedata
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from goso_bench.scoring.description import Description
from goso_bench.scoring.ranking import Negatives
from goso_bench.scoring.result import GROUPS, SIZE_GROUPS, GroupFigures, Metrics, Missing
from goso_bench.splits.rules import QuerySet

FORMAT_VERSION = 1
DECIMALS = 8  # of the per-class figures; summaries are not rounded
TARGET_GROUPS = tuple(f"target-{size}" for size in SIZE_GROUPS)
ALL_GROUPS = GROUPS + TARGET_GROUPS
MAX_NAME_LENGTH = 200
MAX_CLASSES = 20_000  # Each takes about 200 kB to resample and test, however few bytes it has in a file.
URL_PATTERN = r"^https?://[^\s/@?#]+([/?#]\S*)?$"  # and no user name or password

Fraction = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=0, le=10**15)]
Sha256 = Annotated[str, Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Url = Annotated[str, Meta(pattern=URL_PATTERN, max_length=2000)]


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Declaration(Description, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the method says about itself; an absent field is undeclared. Seed, command and weights are in `runs`."""

    parameters: Count | None = None
    rerank_top_k: Count | None = None
    gallery_images_seen_in_training: Count | None = None
    paper_url: Url | None = None
    code_url: Url | None = None
    weights_url: Url | None = None


class Cell(Strict, frozen=True, array_like=True):
    """Means over some queries of a class: queries, mAP, R@K, AUROC, chance mAP, chance R@K."""

    queries: Annotated[int, Meta(ge=1, le=100)]
    map: Fraction
    r_at_k: Fraction
    auroc: Fraction
    chance_map: Fraction
    chance_r_at_k: Fraction


class ClassRow(Strict, frozen=True):
    """One class, averaged over the runs. Both lists go large, medium, small; null where there is no query."""

    id: int
    name: str
    known: bool
    query_sizes: tuple[Cell | None, Cell | None, Cell | None]
    target_sizes: tuple[Cell | None, Cell | None, Cell | None]

    def cells(self, group: str) -> list[Cell]:
        """This class's part of one of ALL_GROUPS."""
        cells: tuple[Cell | None, ...] = ()
        if group in TARGET_GROUPS:
            cells = (self.target_sizes[TARGET_GROUPS.index(group)],)
        elif group in SIZE_GROUPS:
            cells = (self.query_sizes[SIZE_GROUPS.index(group)],)
        elif group in ("all", "known" if self.known else "unknown"):
            cells = self.query_sizes
        return [cell for cell in cells if cell]


class Run(Strict, frozen=True, kw_only=True):
    """One predictions file: one seed of the method."""

    seed: int | None
    command: Annotated[str, Meta(max_length=10_000)] | None
    weights_url: Url | None
    predictions_sha256: Sha256 | None
    predictions_url: Url | None
    absent_pairs: Count
    tied_share: Fraction
    means: dict[str, Metrics]


class BoardKey(NamedTuple):
    """Entries are comparable only if they share it."""

    fingerprint: str
    query_set: QuerySet
    negatives: Negatives


class Entry(Strict, frozen=True, kw_only=True):
    """Fractions from 0 to 1, averaged over the runs; `spread` is the runs' sample standard deviation."""

    format_version: Annotated[int, Meta(ge=1)]
    name: Annotated[str, Meta(pattern=r"\S", max_length=MAX_NAME_LENGTH)]
    description: Declaration
    split: str
    fingerprint: Sha256
    official: bool
    gallery_images: Count
    query_set: QuerySet
    negatives: Negatives
    missing: Missing
    metrics: dict[str, GroupFigures | None]
    target_sizes: dict[str, GroupFigures | None]
    spread: dict[str, Metrics] | None
    runs: Annotated[list[Run], Meta(min_length=1)]
    classes: Annotated[list[ClassRow], Meta(min_length=1, max_length=MAX_CLASSES)]

    @property
    def board(self) -> BoardKey:
        return BoardKey(self.fingerprint, self.query_set, self.negatives)

    @property
    def predictions(self) -> frozenset[str | None]:
        """The SHA-256 of each run's."""
        return frozenset(run.predictions_sha256 for run in self.runs)

    @property
    def overall(self) -> GroupFigures:
        figures = self.metrics["all"]
        assert figures
        return figures

    def figures(self, group: str) -> GroupFigures | None:
        """The summary of one of ALL_GROUPS; None if it has no queries."""
        return by_group(self.metrics, self.target_sizes)[group]

    def sha256(self) -> str:
        """Of the content, whatever the file's layout or line endings. Python's spelling of floats is fixed."""
        return hashlib.sha256(json.dumps(msgspec.to_builtins(self), sort_keys=True).encode()).hexdigest()


def by_group(
    metrics: dict[str, GroupFigures | None], target_sizes: dict[str, GroupFigures | None]
) -> dict[str, GroupFigures | None]:
    return metrics | {f"target-{size}": figures for size, figures in target_sizes.items()}


def name_key(name: str) -> str:
    """Names that a reader cannot tell apart are one name."""
    return "".join(filter(str.isprintable, " ".join(unicodedata.normalize("NFKC", name).casefold().split())))


def slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name_key(text)))[:60].strip("-") or "unnamed"


def encode_entry(entry: Entry) -> bytes:
    """JSON with a line for each class, group and run: small, and readable in a diff."""

    def lines(value: object, depth: int) -> bytes:
        if depth > 2 or not value or not isinstance(value, dict | list):
            return msgspec.json.encode(value)
        if isinstance(value, dict):
            items = [msgspec.json.encode(key) + b": " + lines(item, depth + 1) for key, item in value.items()]
        else:
            items = [lines(item, depth + 1) for item in value]
        body = b",\n".join(b"  " * depth + item for item in items)
        return (b"{\n%s\n%s}" if isinstance(value, dict) else b"[\n%s\n%s]") % (body, b"  " * (depth - 1))

    return lines(msgspec.to_builtins(entry), 1) + b"\n"
