"""Scores written with the decimal mark of any locale."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from goso_bench.errors import GosoError


def with_decimal_points(
    batches: Iterable[pa.RecordBatch], decimal_comma: bool, origin: object
) -> Iterator[pa.RecordBatch]:
    """Refuses a mark that may separate thousands. A point is in doubt only beside a score that has none."""
    doubt = _Thousands("," if decimal_comma else ".")
    for batch in batches:
        if "score" in batch.column_names:
            doubt.see(batch["score"])
        if decimal_comma:
            batch = pa.record_batch({name: _without_commas(batch[name], origin) for name in batch.column_names})
        yield batch
    if doubt.remains and doubt.grouped and (decimal_comma or doubt.whole):
        raise GosoError(
            f"In {origin}, the {'comma' if decimal_comma else 'point'} of the score {doubt.grouped!r} may mark "
            "decimals or thousands. Write the scores without thousands separators: all whole, or all with a point."
        )


class _Thousands:
    """Whether every score with `mark` looks like 1.234. The first batch of most files ends the doubt."""

    def __init__(self, mark: str) -> None:
        self._mark, self.remains, self.grouped, self.whole = mark, True, "", False

    def see(self, scores: pa.Array) -> None:
        if self.remains:
            marked = scores.filter(pc.match_substring(scores, self._mark))
            self.remains = len(_matching(marked, rf"[1-9]\d{{0,2}}([{self._mark}]\d{{3}})+")) == len(marked)
        if self.remains:
            self.grouped = self.grouped or "".join(marked[:1].to_pylist())
            self.whole = self.whole or len(_matching(scores, r"[1-9]\d{0,2}")) > 0


def _matching(scores: pa.Array, unsigned: str) -> pa.Array:
    return scores.filter(pc.match_substring_regex(scores, f"^[-+]?{unsigned}$"))


def _without_commas(column: pa.Array, origin: object) -> pa.Array:
    if len(dotted := column.filter(pc.match_substring(column, "."))):
        raise GosoError(f"{origin} has numbers with commas, and also {dotted[0].as_py()!r}. Write numbers one way.")
    return pc.replace_substring(column, ",", ".")
