"""Running a plan."""

import logging
from collections.abc import Mapping
from pathlib import Path

from goso_bench import Predictions, Split
from goso_bench.errors import GosoError
from goso_bench.files import StrPath, write_bytes
from goso_bench.leaderboard import load_entries, submit
from goso_bench.leaderboard.store import Store, rebuild
from goso_bench.leaderboard.submission import predictions_sha256
from goso_bench.versioned import encode_json
from goso_models.methods.registry import METHODS
from goso_models.reproduce.choices import read_tuned
from goso_models.reproduce.experiment import Experiment, check_jobs, is_trained
from goso_models.reproduce.jobs import Job, run_jobs
from goso_models.reproduce.plan import Row, SplitRole, plan_path, read_plan
from goso_models.reproduce.results import RESULTS, Results, RowResult, read_results
from goso_models.reproduce.tables import write_tables
from goso_models.runtime import Runtime

logger = logging.getLogger(__name__)


class Reproduction:
    """The jobs of a plan's rows on the splits that are given. Other rows are left out, and the tables say so."""

    def __init__(
        self,
        plan: str,
        splits: Mapping[SplitRole, StrPath],
        out: StrPath,
        *,
        root: Path | None = None,
        train_root: Path | None = None,
        checkpoints: Path | None = None,
        tuned: Path | None = None,
    ) -> None:
        path = plan_path(plan)
        self.plan, self.out = read_plan(path), Path(out)
        self.leaderboard, self.tables = self.out / "leaderboard", self.out / "tables"
        experiment = Experiment(self.plan, self.out, root, train_root, checkpoints)
        tuned = tuned or (path.parent / self.plan.tuned if self.plan.tuned else None)
        self._tuned = chosen = read_tuned(tuned) if tuned else None
        opened = {role: Split(folder, root, train_root) for role, folder in splits.items()}
        rows = {row: seeds for row, seeds in self.plan.rows().items() if row.split in opened}
        for absent in dict.fromkeys(experiment.checkpoint(row) for row in rows if experiment.lacks_checkpoint(row)):
            logger.warning("%s does not exist, so its backbone's rows are left out. See --checkpoints.", absent)
        self._jobs = {
            row: [
                experiment.job(
                    row,
                    opened[row.split],
                    seed,
                    chosen.settings_for(row, self.plan) if chosen and is_trained(row.method) else {},
                )
                for seed in range(seeds if is_trained(row.method) else 1)
            ]
            for row, seeds in rows.items()
            if not experiment.lacks_checkpoint(row)
        }
        if not self._jobs:
            raise GosoError(f"No row of the plan {plan} can run. Give its splits with --coco and --lvis.")
        self._splits = opened
        check_jobs(self.jobs)

    @property
    def jobs(self) -> list[Job]:
        """Backbone by backbone, so that its features are still cached. Trained jobs leave those of `frozen` too."""
        backbones = list(self.plan.backbones)
        jobs = (job for seeds in self._jobs.values() for job in seeds)
        return sorted(jobs, key=lambda job: (backbones.index(job.row.backbone), not job.trained))

    def run(self, runtime: Runtime | None = None, jobs: int = 1) -> None:
        """Fill `out` with runs/, predictions/, a leaderboard/ of them, results.json and tables/."""
        runtime = runtime or Runtime()
        for role, split in self._splits.items():
            split.gallery().prepare()
            if any(job.trained and job.row.split == role for job in self.jobs):
                split.training().images.prepare()
        with runtime.sole_user_of(self.out):
            run_jobs(self.jobs, runtime, jobs)
            if runtime.is_main:
                rows = [*self._other_splits_rows(), *(self._submit(row, name) for row, name in self._names().items())]
                rebuild(self.leaderboard)  # A killed command may have left an entry that its page lacks.
                results = Results(plan=self.plan, tuned=self._tuned, rows=rows)
                write_bytes(self.out / RESULTS, encode_json(results))
                write_tables(self.out / RESULTS, self.leaderboard, self.tables)

    def _other_splits_rows(self) -> list[RowResult]:
        """What an earlier command found on a split that this one was not given."""
        earlier = read_results(self.out / RESULTS) if (self.out / RESULTS).is_file() else None
        rows = earlier.rows if earlier and (earlier.plan, earlier.tuned) == (self.plan, self._tuned) else []
        return [result for result in rows if result.row.split not in self._splits]

    def _names(self) -> dict[Row, str]:
        """Of the rows' entries. Two rows with one name would displace each other."""
        names: dict[Row, str] = {}
        first_with: dict[tuple[SplitRole, str], Row] = {}
        for row, seeds in self._jobs.items():
            description = Predictions(seeds[0].predictions).description
            assert description
            # The description's name tells the head and the stages where they matter, but no other setting.
            told = ("head", "stages") if row.method in METHODS else ()
            others = [f"{key} {value}" for key, value in row.changes.items() if key not in told]
            name = ", ".join([str(description.name), *others])
            names[row] = name if first_with.setdefault((row.split, name), row) == row else f"{name} ({row.label})"
        return names

    def _submit(self, row: Row, name: str) -> RowResult:
        seeds, leaderboard = self._jobs[row], self.leaderboard
        files = [job.predictions for job in seeds]
        hashes = list(map(predictions_sha256, files))
        entries = load_entries(leaderboard) if Store(leaderboard).exists() else []
        if frozenset(hashes) not in (entry.predictions for entry in entries):
            submit(
                files,
                name,
                split=seeds[0].data.open(),
                leaderboard=leaderboard,
                queries=self.plan.queries,
                replace=True,
            )
        records = [record for job in seeds if (record := job.record())]
        return RowResult(
            row=row,
            predictions_sha256=hashes,
            parameters=records[0].parameters,
            gmac=records[0].gmac,
            seconds=round(sum(record.seconds for record in records), 1),
            devices=sorted({record.device for record in records}),
        )
