"""How many of RL Zoo's entries import, for our agents and SB3: zoo_imports.py HYPERPARAMS_DIR."""

import sys
from collections import Counter
from itertools import product
from pathlib import Path

import yaml

from rlpipe.core.errors import ConfigError
from rlpipe.zoo.experiment import import_entry
from rlpipe.zoo.for_agents import RECIPES

STAND_INS = {"atari": "ALE/Pong-v5", "default": "rlpipe.envs:NotInTheFile-v0"}


def main(folder: Path) -> None:
    print("| File | For | Entries | Imported | Of those, with no equivalent for a key |")
    for algorithm, sb3 in product(RECIPES, (False, True)):
        path, lacking, counts = folder / f"{algorithm}.yml", Counter[str](), Counter[str]()
        for name in yaml.safe_load(path.read_text()):
            counts["entries"] += 1
            try:
                notes = import_entry(path, STAND_INS.get(name, name), algorithm, sb3)[1]
            except ConfigError as error:
                print(error, file=sys.stderr)
                continue
            keys = {note.split()[2].partition("=")[0] for note in notes if "No equivalent" in note}
            counts.update(imported=1, partly=bool(keys))
            lacking.update(keys)
        cells = [path.name, "SB3" if sb3 else "ours", *counts.values(), dict(lacking)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
