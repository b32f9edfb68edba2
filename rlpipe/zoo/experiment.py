"""Writes the experiment for an entry, once it is known to be a valid config."""

import tempfile
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from rlpipe.config.coherence import refuse_what_the_agent_lacks, refuse_what_the_trainer_lacks
from rlpipe.config.compose import Composer
from rlpipe.config.redaction import escape
from rlpipe.config.schema import DEFAULTS
from rlpipe.core.errors import ConfigError, suggest
from rlpipe.core.text import printable
from rlpipe.core.trees import ABSENT, flatten, put
from rlpipe.zoo import entries, environment, for_agents, for_sb3, recipes
from rlpipe.zoo.draft import Draft


def import_entry(path: Path, env_id: str, algorithm: str, sb3: bool) -> tuple[str, list[str]]:
    """An experiment file's text, and the notes that its first lines repeat."""
    algorithm = _known(algorithm, sb3)
    entry = entries.find(path, env_id)
    draft = Draft({"trainer": "sb3"} if sb3 else {"agent": algorithm}, notes=entry.notes)
    if (named := path.stem.lower()) in for_sb3.ALGORITHMS and named != algorithm:
        draft.notes.append(f"The file's name says {named}, but --algo says {algorithm}.")
    try:
        if sb3:
            recipe = recipes.read(recipes.Recipe, entry.values)
            environment.add(draft, recipe, entry.env_id)
            for_sb3.add(draft, recipe, algorithm)
        else:
            own = recipes.read(for_agents.RECIPES[algorithm], entry.values)
            environment.add(draft, own, entry.env_id)
            for_agents.add(draft, own, algorithm)
        title = f"RL Zoo's {for_sb3.ALGORITHMS[algorithm]} for {entry.env_id}, from {path.name}."
        _check(text := _as_text(draft, title))
    except ConfigError as error:
        raise ConfigError(f"{path}, {entry.name}: {error}") from None
    return text, list(map(printable, draft.notes))


def _known(typed: str, sb3: bool) -> str:
    name, known = typed.lower().replace("-", "_"), for_sb3.ALGORITHMS if sb3 else for_agents.RECIPES
    if name in known:
        return name
    hint = "Add --sb3." if name in for_sb3.ALGORITHMS else suggest(name, known)
    raise ConfigError(f"--algo: {'trainer=sb3' if sb3 else 'rlpipe'} has no {typed}. {hint}")


def _as_text(draft: Draft, title: str) -> str:
    """The file's text. It has all the agent's values, in case rlpipe's defaults change."""
    tree: dict[str, Any] = {"defaults": [{f"override /{k}": x} for k, x in draft.groups.items()]}
    usual = flatten({section: DEFAULTS[section] for section in ("env", "eval")})
    del usual["env.id"]  # which is always written
    for key, value in draft.values.items():
        if value not in (usual.get(key, ABSENT), {}):
            put(tree, key, escape(value))
    comments = "".join(f"# {printable(line)}\n" for line in (title, *draft.notes))
    return f"# @package _global_\n{comments}{OmegaConf.to_yaml(tree)}".rstrip()


def _check(text: str) -> None:
    """Refuses what `train` would, short of making the environment."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "exp").mkdir()
        Path(folder, "exp", "imported.yaml").write_text(text, encoding="utf-8")
        settings = Composer(folder).settings(["+exp=imported"])
    refuse_what_the_trainer_lacks(settings.config, settings.origin)
    refuse_what_the_agent_lacks(settings.config)
