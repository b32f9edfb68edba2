"""What each extension needs of the rest of the config."""

from collections.abc import Iterator

from rlpipe.algorithms.options import OffPolicyOptions
from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError

# These report by the episode or move the environment, and a population has no one such history.
_NOT_IN_A_POPULATION = ("curriculum", "contrastive", "imagination", "plasticity")


def refuse_extensions_that_do_not_fit(config: Config) -> None:
    on, agent = config.extensions.on, config.agent
    with_replay = {n: own for n, own in ALGORITHMS.items() if issubclass(own, OffPolicyOptions)}
    with_values = [f"agent={name}" for name, own in with_replay.items() if own.HAS_Q_VALUES]
    shrinks_inputs = config.extensions.expert_gate.shrink_inputs > 0
    for name in on:
        needs = {
            f"an agent with replay: {', '.join(with_replay)}": (
                name != "curriculum" and agent.name not in with_replay
            ),
            " or ".join(with_values): name == "deliberation" and not agent.HAS_Q_VALUES,
            "one of rlpipe's own agents": (
                name in ("deliberation", "contrastive") and bool(agent.plug_in)
            ),
            "one of rlpipe's own agents, with a hidden layer, for shrink_inputs": (
                name == "expert_gate" and shrinks_inputs and bool(agent.plug_in or not agent.hidden)
            ),
            "replay=uniform, since it chooses the batches itself": (
                name == "sorts" and bool(config.replay.name != "uniform" or config.replay.plug_in)
            ),
            "its environments in this process, so no env.subprocess": (
                name == "curriculum" and config.env.subprocess
            ),
            "to run without env.vector": name in ("curriculum", "self_play") and config.env.vector,
            "to run without self_play": name in _NOT_IN_A_POPULATION and "self_play" in on,
            "to run without weights.persist": name == "self_play" and bool(config.weights.persist),
            "to run without weights.init": name == "self_play" and bool(config.weights.init),
        }
        for need, is_unmet in needs.items():
            if is_unmet:
                raise ConfigError(f"extensions.{name} needs {need}.")


def idle_with_extensions(config: Config) -> Iterator[tuple[str, str]]:
    """Each key that the extensions' settings leave without effect, with the reason."""
    sections, on, train = config.extensions, config.extensions.on, config.train
    if "curriculum" in on and (stages := sections.curriculum.stages):
        for key, value in config.env.kwargs.items():
            if all(key in stage for stage in stages) and stages[-1][key] != value:
                yield f"env.kwargs.{key}", "every stage of the curriculum sets it"
    elif (
        "curriculum" in on and sections.curriculum.collapse != type(sections.curriculum)().collapse
    ):
        yield "extensions.curriculum.collapse", "the default stages never move back"
    phases, has_model = sections.plasticity.phases, {"imagination", "deliberation"} & set(on)
    is_own = "plasticity" in on and phases != type(sections.plasticity)().phases
    if is_own and not has_model and any(phase.model != 1 for phase in phases):
        yield "extensions.plasticity.phases: model", "there is no world model"
    if (
        "plasticity" in on
        and not sections.plasticity.reset_every
        and sections.plasticity.reset_share != 1
    ):
        yield "extensions.plasticity.reset_share", "reset_every is 0"
    members = sections.self_play.population
    if "self_play" in on and train.steps and train.steps <= members * train.warmup_steps:
        yield "extensions.self_play", f"train.steps ends within its {members} members' warm-ups"
