"""Prints how often the paired test rejects in simulated studies: python -m tests.benchmarks.significance

Each study compares two models on 100 procedures, with 500 resamples. Noise is a standard deviation in points.
Seed noise shifts all of a run's scores, model noise a procedure's for all seeds, run noise each by itself.
A cell has the percentage of p < 0.05 when the models do not differ, and when they differ by 3 points.

Main source of noise  Seed      Model  Run  1 seed       2 seeds     3 seeds     5 seeds
Seeds                 1, 1      2      2    60.7 / 94.0  2.3 / 19.4  3.0 / 63.5  4.2 / 95.9
One model's seeds     0.2, 1.5  2      2    59.5 / 93.6  5.1 / 23.8  4.4 / 49.3  4.0 / 88.0
Procedures            0, 0      5      5    5.5 / 84.3   1.2 / 41.4  2.5 / 89.7  4.8 / 96.0
Both                  0.5, 0.5  5      10   7.1 / 50.0   0.7 / 14.5  2.2 / 46.5  3.2 / 77.5

A group effect makes a model better or worse on a whole group. A cell has the percentage of false positives
with one seed, for our test and for resampling procedures.

Procedures per group            Group effect  10 groups   30 groups
14                              0             4.4 / 4.2   4.9 / 4.5
                                2             4.8 / 27.8  5.8 / 27.0
                                5             4.6 / 51.6  5.5 / 49.4
Log-normal, with a median of 8  0             2.9 / 3.9   3.8 / 4.9
                                2             3.6 / 43.6  5.1 / 51.0
                                5             3.6 / 67.0  5.1 / 71.6
"""

from itertools import product

from tests.evaluation.simulation import GROUP_SIZES, NOISES, rejection_rate, rejection_rate_with_groups

STUDIES = 2000
SEEDS = (1, 2, 3, 5)


def with_seeds():
    for difference in (0, 3):
        print(f"\n% of {STUDIES:,} studies with p < 0.05, at a true difference of {difference} points")
        print(f"{'seeds a side':14}", *(f"{seeds:5}" for seeds in SEEDS))
        for noise in NOISES:
            rates = (rejection_rate(seeds, noise, difference, STUDIES) for seeds in SEEDS)
            print(f"{noise:14}", *(f"{100 * rate:5.1f}" for rate in rates), flush=True)


def with_groups():
    print("\n% of true nulls rejected, with one seed: by groups / by procedures")
    for sizes, of_group in product(GROUP_SIZES, (0, 2, 5)):
        cells = []
        for groups in (10, 30):
            rates = (
                rejection_rate_with_groups(1, groups, sizes, of_group, 0, STUDIES, k) for k in (True, False)
            )
            cells.append(f"{groups} groups: " + " / ".join(f"{100 * rate:4.1f}" for rate in rates))
        print(f"{sizes:8} group effect {of_group}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    with_seeds()
    with_groups()
