"""From the descriptions in predictions files, and the submitter's own, to what an entry declares."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from goso_bench.errors import GosoError, some_of
from goso_bench.leaderboard.entry import URL_PATTERN
from goso_bench.local_paths import command_without_local_paths, without_local_paths
from goso_bench.scoring.description import Description

PER_RUN = ("seed", "command", "weights_url")
SEEN = "gallery_images_seen_in_training"
_PATH_REMOVERS = {"command": command_without_local_paths} | dict.fromkeys(
    ("method", "backbone", "pretraining", "training_split"), without_local_paths
)


def declared_by_run(descriptions: Sequence[Description | None], override: Description | None) -> list[dict[str, Any]]:
    """Each run's declared fields. All but PER_RUN are the same in every run."""
    own, given = [_stated(description) for description in descriptions], _stated(override)
    free = {*PER_RUN, SEEN, *({"name"} & given.keys())}
    for field in Description.__struct_fields__:
        values = list(dict.fromkeys(fields.get(field) for fields in own))
        if len(values) > 1 and field not in free:
            raise GosoError(
                f"Several predictions must be seeds of one method, but their `{field}` differs: "
                f"{some_of('undeclared' if value is None else repr(value) for value in values)}. Submit them one by one"
                + (", or give them one name with --name." if field == "name" else ".")
            )
    # An overlap that any file records is never declared away.
    if seen := [fields[SEEN] for fields in (*own, given) if SEEN in fields]:
        given[SEEN] = max(seen)
    runs = [_publishable(fields | given) for fields in own]
    seeds = [fields["seed"] for fields in runs if "seed" in fields]
    if len(set(seeds)) < len(seeds):
        raise GosoError(f"Several predictions must be different seeds, but their seeds are {some_of(seeds, 10)}.")
    return runs


def check_url(field: str, url: str) -> None:
    if not re.fullmatch(URL_PATTERN, url):
        raise GosoError(
            f"{field} must be an http:// or https:// address without spaces, a user name or a password. "
            f"Give one with --{field.replace('_', '-')}."
        )


def _stated(description: Description | None) -> dict[str, Any]:
    fields = msgspec.structs.asdict(description or Description())
    return {field: value for field, value in fields.items() if value not in (None, "")}


def _publishable(fields: dict[str, Any]) -> dict[str, Any]:
    for field, value in fields.items():
        if field.endswith("_url"):
            check_url(field, value)
    return fields | {field: remove(fields[field]) for field, remove in _PATH_REMOVERS.items() if field in fields}
