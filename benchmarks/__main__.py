"""`python -m benchmarks [speed | quality | NAME ...]` prints the figures of the docs."""

import importlib
import os
import subprocess
import sys

SPEED = {
    "cell_speed": ["cell_generation", "other_shapes", "own_modules"],
    "soap_speed": ["soap_kernels"],
    "search_speed": ["daga_generation", "ga_throughput", "auto_overhead", "auto_memory", "workers"],
    "scaling": ["two_ranks", "many_ranks", "ten_times", "studies"],
    "file_speed": ["read_csv"],
    "commands": ["start_up", "report"],
}
QUALITY = {
    "training_quality": ["instances", "time_to_error", "ablation", "recipe"],
    "real_values": [
        "small_sets",
        "large_sets",
        "one_long_cell",
        "latent_sizes",
        "other_units",
        "real_recipe",
    ],
    "search_quality": ["peers", "parts", "widths", "pbo"],
}
MODULES = {name: module for module, names in (SPEED | QUALITY).items() for name in names}
SETS = {"speed": SPEED, "quality": QUALITY}


def main(wanted):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    names = [n for w in wanted for ns in SETS.get(w, {w: [w]}).values() for n in ns]
    if unknown := set(names) - MODULES.keys():
        sys.exit(f"unknown: {', '.join(unknown)}; choose from {', '.join([*SETS, *MODULES])}")
    if len(names) == 1:
        getattr(importlib.import_module(f"benchmarks.{MODULES[names[0]]}"), names[0])()
        return
    for name in names:  # each in a fresh process, so that peak memory is its own
        subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)


main(sys.argv[1:] or ["speed"])
