"""Makes the extensions that a config turns on."""

from collections.abc import Callable
from statistics import fmean
from typing import Any

from rlpipe.agents.agent import Agent
from rlpipe.config.schema import Config
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.policy import Policy
from rlpipe.core.seeds import EpisodeSeeds, generator
from rlpipe.envs.make import Env
from rlpipe.evaluation.player import Arena, Player, returns_of
from rlpipe.extensions.base import ExtendedAgent, Extension
from rlpipe.extensions.curiosity import Curiosity
from rlpipe.extensions.deliberation import Deliberation
from rlpipe.extensions.expert_gate import ExpertGate
from rlpipe.extensions.imagination import Imagination
from rlpipe.extensions.meta_controller import MetaController
from rlpipe.extensions.plasticity import Plasticity
from rlpipe.extensions.self_play import Peer, Population
from rlpipe.extensions.sorts import Sorts
from rlpipe.extensions.world_model import WorldModel
from rlpipe.trainers.builtin.lockstep import Lockstep

_OF_THE_MODEL = ("ensemble", "hidden", "step_size", "frequency")
_OF_THE_POPULATION = ("population", "round_steps", "episodes", "topology", "top_k", "shared_replay")


def population(config: Config, drivers: list[Lockstep]) -> Population:
    options = config.extensions.self_play
    return Population(
        drivers, options.round_steps, options.topology, options.top_k, options.shared_replay
    )


def attach(
    config: Config,
    seed: int,
    run_seed: int,
    host: ExtendedAgent,
    make_env: Callable[[], Env],
    freeze: Callable[[Agent, int], Policy],
) -> None:
    """Adds each extension that is on to `host`. In a population, `seed` is the member's own."""
    sections, on = config.extensions, config.extensions.on

    def scorer(episodes: int) -> Callable[[], float]:
        """A function that scores the host's policy, always on the same greedy episodes.

        They are from training's seed stream. An interrupt waits for them, as they come mid-tick.
        """
        own_seed = int(generator(run_seed, "scores").integers(2**31))
        player = Player(Arena(make_env()), EpisodeSeeds(own_seed, "train"), True, Interrupt())
        return lambda: fmean(returns_of(player.play(freeze(host, 0), episodes)))

    def add(name: str, kind: Callable[..., Extension], *unused: str, **given: Any) -> Any:
        options = getattr(sections, name).options if name in on else {}
        options = {key: value for key, value in options.items() if key not in unused}
        host.attach(name, kind(host=host, rng=generator(seed, name), **options, **given))
        return host.extensions[name]

    model = None
    if {"imagination", "deliberation"} & set(on):
        own = sections.imagination if "imagination" in on else type(sections.imagination)()
        model = add("world_model", WorldModel, **{key: own.options[key] for key in _OF_THE_MODEL})
    if "curiosity" in on:
        add("curiosity", Curiosity)
    if "contrastive" in on:
        from rlpipe.extensions.contrastive import Contrastive  # imports torch

        add("contrastive", Contrastive)
    if "imagination" in on:
        add("imagination", Imagination, *_OF_THE_MODEL, model=model)
    if "deliberation" in on:
        add("deliberation", Deliberation, model=model)
    if "sorts" in on:
        add("sorts", Sorts)
    if "plasticity" in on:
        add("plasticity", Plasticity)
    if "expert_gate" in on:
        add("expert_gate", ExpertGate, model=model)
    if "self_play" in on:
        score = scorer(sections.self_play.episodes)
        add("self_play", Peer, *_OF_THE_POPULATION, score=score)
    if "meta_controller" in on:  # last, so that it scores what a step's updates left
        add(
            "meta_controller",
            MetaController,
            "episodes",
            score=scorer(sections.meta_controller.episodes),
        )
