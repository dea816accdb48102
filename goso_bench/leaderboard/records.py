"""Making an entry of one or several seeds' results."""

from collections.abc import Sequence
from statistics import fmean

import msgspec

from goso_bench.errors import GosoError
from goso_bench.leaderboard import entry as entries
from goso_bench.leaderboard.declarations import PER_RUN, declared_by_run
from goso_bench.leaderboard.entry import Cell, ClassRow, Declaration, Entry, Run
from goso_bench.leaderboard.summary import group_means, spread_of, summarise_classes
from goso_bench.scoring.description import Description
from goso_bench.scoring.result import GROUPS, SIZE_GROUPS, ClassFigures, Figures, Result


def entry_from_results(
    results: Result | Sequence[Result], name: str | None = None, description: Description | None = None
) -> Entry:
    """Several results are seeds of one method. What `description` states overrides their own descriptions."""
    results = [results] if isinstance(results, Result) else list(results)
    _check_one_board(results)
    declared = declared_by_run([result.description for result in results], with_name(description, name))
    runs = [_run(result, fields) for result, fields in zip(results, declared, strict=True)]
    by_class = list(zip(*(result.per_class for result in results), strict=True))
    first = results[0]
    if len(results) == 1:
        groups = entries.by_group(first.metrics, first.target_sizes)  # to the last digit what `score` prints
    else:
        groups = summarise_classes([_class_row(seeds, decimals=17) for seeds in by_class])
    shared = {field: value for field, value in declared[0].items() if field not in (*PER_RUN, "name")}
    return validated(
        Entry(
            format_version=entries.FORMAT_VERSION,
            name=checked_name(declared[0].get("name")),
            description=Declaration(**shared),
            split=first.split,
            fingerprint=first.fingerprint,
            official=first.official,
            gallery_images=first.gallery_images,
            query_set=first.query_set,
            negatives=first.negatives,
            missing="last" if any(result.missing == "last" for result in results) else "error",
            metrics={group: groups[group] for group in GROUPS},
            target_sizes={size: groups[f"target-{size}"] for size in SIZE_GROUPS},
            spread=spread_of(runs),
            runs=runs,
            classes=[_class_row(seeds, entries.DECIMALS) for seeds in by_class],
        )
    )


def with_name(description: Description | None, name: str | None) -> Description | None:
    return description if name is None else msgspec.structs.replace(description or Description(), name=name)


def checked_name(name: str | None) -> str:
    name = " ".join((name or "").split())
    if not name:
        raise GosoError("The predictions do not name their method. Give a name with --name.")
    if len(name) > entries.MAX_NAME_LENGTH or not name.isprintable():
        raise GosoError(f"A name has at most {entries.MAX_NAME_LENGTH} characters, all printable. Give another --name.")
    return name


def validated(entry: Entry) -> Entry:
    """msgspec checks types and ranges only when it decodes."""
    try:
        return msgspec.json.decode(msgspec.json.encode(entry), type=Entry)
    except (msgspec.ValidationError, UnicodeEncodeError, TypeError) as error:
        raise GosoError(f"This does not fit an entry: {error}. Correct it.") from None


def _check_one_board(results: Sequence[Result]) -> None:
    if not results:
        raise GosoError("An entry needs at least one result.")
    boards = {f"{result.fingerprint[:12]}, {result.query_set} set, {result.negatives} negatives" for result in results}
    if len(boards) > 1:
        raise GosoError(
            f"Seeds of one entry must share their split, query set and negatives: got {' and '.join(sorted(boards))}. "
            "Submit them one by one, or choose the small set with --queries."
        )


def _run(result: Result, declared: dict[str, object]) -> Run:
    return Run(
        **{field: declared.get(field) for field in PER_RUN},  # type: ignore[arg-type]
        predictions_sha256=None,
        predictions_url=None,
        absent_pairs=result.absent_pairs,
        tied_share=result.tied_share,
        means=group_means(entries.by_group(result.metrics, result.target_sizes)),
    )


def _class_row(seeds: Sequence[ClassFigures], decimals: int) -> ClassRow:
    def cells(by_size: Sequence[dict[str, Figures]]) -> tuple[Cell | None, Cell | None, Cell | None]:
        large, medium, small = (
            _cell([figures[size] for figures in by_size], decimals) if size in by_size[0] else None
            for size in SIZE_GROUPS
        )
        return large, medium, small

    query_sizes, target_sizes = [seed.by_query_size for seed in seeds], [seed.by_target_size for seed in seeds]
    return ClassRow(seeds[0].category_id, seeds[0].category, seeds[0].known, cells(query_sizes), cells(target_sizes))


def _cell(seeds: Sequence[Figures], decimals: int) -> Cell:
    columns = zip(*((*figures.values(), figures.chance.map, figures.chance.r_at_k) for figures in seeds), strict=True)
    return Cell(seeds[0].queries, *(round(fmean(column), decimals) for column in columns))
