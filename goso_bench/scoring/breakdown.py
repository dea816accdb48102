"""Per-query metrics, arranged by class and as a table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from goso_bench.arrays import Bools, Floats, Ints, to_arrow, to_strings
from goso_bench.scoring.metrics import METRICS, chance_metrics
from goso_bench.scoring.ranking import TARGETS
from goso_bench.scoring.result import ClassFigures, Figures, Metrics
from goso_bench.splits.content import Classes, Crops
from goso_bench.splits.rules import SIZES


@dataclass(frozen=True)
class QueryMetrics:
    classes: Classes
    query_ids: Ints
    crops: Crops
    source_image_ids: Ints
    values: Floats  # queries × TARGETS × METRICS
    positive_counts: Ints  # queries × TARGETS
    negative_counts: Ints

    def per_class(self) -> list[ClassFigures]:
        overall = self._by_class(0, np.ones(len(self.crops), bool))
        query_sizes = {size: self._by_class(0, self.crops.sizes == index) for index, size in enumerate(SIZES)}
        target_sizes = {
            size: self._by_class(target, self.positive_counts[:, target] > 0) for target, size in enumerate(SIZES, 1)
        }
        return [
            ClassFigures(
                category_id=int(self.classes.ids[row]),
                category=self.classes.names[row],
                known=bool(self.classes.known[row]),
                all=figures,
                by_query_size={size: found[row] for size, found in query_sizes.items() if row in found},
                by_target_size={size: found[row] for size, found in target_sizes.items() if row in found},
            )
            for row, figures in overall.items()
        ]

    def table(self) -> pa.Table:
        class_rows = self.crops.classes
        columns = {
            "query_id": to_arrow(self.query_ids),
            "category_id": to_arrow(self.classes.ids[class_rows]),
            "category": to_strings(self.classes.names, class_rows),
            "known": to_arrow(self.classes.known[class_rows]),
            "size": to_strings(SIZES, self.crops.sizes),
            "source_image_id": to_arrow(self.source_image_ids),
            "positives": to_arrow(self.positive_counts[:, 0]),
            "negatives": to_arrow(self.negative_counts),
        }
        for target, target_name in enumerate(TARGETS):
            for column, metric in enumerate(METRICS):
                name = f"{metric}_{target_name}_targets" if target else metric
                columns[name] = to_arrow(self.values[:, target, column], self.positive_counts[:, target] > 0)
        return pa.table(columns)

    def _by_class(self, target: int, chosen: Bools) -> dict[int, Figures]:
        class_rows = self.crops.classes[chosen]
        chance = chance_metrics(self.positive_counts[chosen, target], self.negative_counts[chosen])
        counts = np.bincount(class_rows)
        present = np.flatnonzero(counts)
        sums = [np.bincount(class_rows, column)[present] for column in (*self.values[chosen, target].T, *chance.T)]
        means = (np.array(sums) / counts[present]).T.tolist()
        return {
            row: Figures(mean[0], mean[1], mean[2], count, Metrics(*mean[3:]))
            for row, count, mean in zip(present.tolist(), counts[present].tolist(), means, strict=True)
        }
