"""Trials that do nothing, each a TorchTrainer inside Tune with Ray's defaults: … FOLDER TRIALS"""

import os
import sys
from pathlib import Path

from stepweave.cluster.embedded import ON_LOOPBACK, start_embedded

if __name__ == "__main__":
    folder, trials = Path(sys.argv[1]), int(sys.argv[2])
    os.environ.update(ON_LOOPBACK)
    start_embedded(folder)

    from ray import train, tune
    from ray.train.torch import TorchTrainer

    def trial(config):
        TorchTrainer(lambda: None, run_config=train.RunConfig(storage_path=str(folder / "train"))).fit()
        (folder / f"ended-{config['number']}").touch()

    tune.Tuner(
        trial,
        param_space={"number": tune.grid_search(list(range(trials)))},
        tune_config=tune.TuneConfig(max_concurrent_trials=1),
        run_config=tune.RunConfig(storage_path=str(folder / "tune")),
    ).fit()
