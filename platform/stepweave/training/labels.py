"""Which training procedures keep their tree."""

import numpy as np

from stepweave.features.collate import Collator
from stepweave.features.parquet import read_table
from stepweave.features.shards import Row
from stepweave.training.trial import Trial


def collator_for(trial: Trial) -> Collator:
    """`labeled_ratio` thins out the training trees. Validation and test trees stay whole."""
    kept, settings = labeled_sources(trial), trial.settings

    def is_labeled(row: Row) -> bool:
        return row["source"] in kept if row["source"] >= 0 else row["tree_kind"] in trial.tree_kinds["val"]

    return Collator(trial.prepared.vocabulary().size, settings.max_steps, is_labeled, bool(settings.copy))


def labeled_sources(trial: Trial) -> set[int]:
    """The start of one seeded order, so that a smaller ratio's procedures are among a larger one's."""
    if not trial.labels:
        return set()
    tables = (read_table(shard, ["source", "tree_kind"]) for shard in trial.prepared.shards("train"))
    rows = (row for table in tables for row in table.to_pylist())
    sources = [row["source"] for row in rows if row["tree_kind"] in trial.tree_kinds["train"]]
    return set(np.random.default_rng(trial.settings.seed).permutation(sources)[: trial.labels].tolist())
