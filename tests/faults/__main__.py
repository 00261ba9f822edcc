import os
import sys
from argparse import ArgumentParser

from tests.faults import tally
from tests.faults.playing import play_all
from tests.faults.trials import trial_of

parser = ArgumentParser("python -m tests.faults", description="Play seeded trials with faults.")
parser.add_argument("first", type=int)
parser.add_argument("last", type=int, nargs="?")
# A trial spends much of its time waiting for retries and for the system.
parser.add_argument("--jobs", type=int, default=2 * os.process_cpu_count())
parser.add_argument("--only", help="only the seeds with this fault or kind of trial, as tallied")
asked = parser.parse_args()

seeds = [
    seed
    for seed in range(asked.first, max(asked.first, asked.last or 0) + 1)
    if asked.only in (None, *trial_of(seed).traits, *trial_of(seed).faults)
]
if not seeds:
    parser.error("none of these seeds is of that kind")
played = []
for each in play_all(seeds, asked.jobs):
    played.append(each)
    print(each.seed, *each.traits, *each.faults, sep=", ", flush=True)
    if each.failure:
        print(f"{each.failure}FAILED. Replay it: python -m tests.faults {each.seed}", flush=True)

print(*tally.lines(played), sep="\n")
failed = sorted(each.seed for each in played if each.failure)
too_often = [row.setting for row in tally.wrong_passes(played) if row.passes > row.most]
print(f"\nA seed took {sum(each.cpu_s for each in played) / len(played):.1f} CPU seconds.")
for setting in too_often:
    print(f"FAILED: a bad system exits 0 too often in {setting}.")
print(f"FAILED seeds: {failed}" if failed else f"All {len(played)} seeds passed.")
sys.exit(bool(failed or too_often))
