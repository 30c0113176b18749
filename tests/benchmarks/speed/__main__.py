"""Prints the table of docs/performance.md: python -m tests.benchmarks.speed [NAME …] [--device cuda]"""

import argparse
import os

import torch

from tests.benchmarks.speed import models, photos, scores, trials
from tests.benchmarks.speed.timing import HEADER

BENCHMARKS = {
    each.__name__: each
    for each in (
        *(models.xe_step, models.glac_step, models.beam_search),
        *(scores.text_scores, scores.bootstrap, photos.photo_encoding),
        *(trials.epoch, trials.fixed_cost, trials.two_workers),
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--device", type=torch.device, default="cpu")
    arguments = parser.parse_args()
    if arguments.device.type == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    print(HEADER)
    for name in arguments.names or BENCHMARKS:
        torch.set_num_threads(1)
        for row in BENCHMARKS[name](arguments.device):
            print(row, flush=True)
