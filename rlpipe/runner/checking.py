"""`rlpipe check`: all that `train` refuses, and then what a few seconds of random play show."""

import textwrap
import time
from contextlib import ExitStack
from statistics import fmean

import numpy as np

from rlpipe.config.auto_choice import with_agent_chosen
from rlpipe.config.coherence import idle_keys
from rlpipe.config.settings import Settings
from rlpipe.config.wrappers import NORMALIZER_WARNING, with_own_normalizer
from rlpipe.console.output import say
from rlpipe.console.summary import row
from rlpipe.core.errors import ConfigError, EnvFault, Exit
from rlpipe.core.text import assignments, counted
from rlpipe.envs.actions import actions_for
from rlpipe.envs.api_faults import raised_at
from rlpipe.envs.findings import Sample, findings, play_at_random
from rlpipe.envs.make import FALLBACK_STEP_LIMIT
from rlpipe.runner import preparation
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.shapes import shape_of
from rlpipe.runner.assembly.vector import vector_collector
from rlpipe.runner.env_warnings import mask_warning, sharing_warning

_VECTOR_SECONDS, _MOST_TICKS = 2.0, 2_000


def check(settings: Settings, trust_code: bool = False) -> int:
    """Prints a report, or raises `ConfigError`. No run folder is read or written."""
    found = [] if with_own_normalizer(settings) is settings else [NORMALIZER_WARNING]
    try:
        settings = with_agent_chosen(settings, shape_of).replace({"run.dir": None})
        preparation.check(
            settings, lambda environments: _report(environments, found, settings), trust_code
        )
        if auto := settings.auto:
            chosen = assignments({own["key"]: own["value"] for own in auto["settings"]})
            say(row("Chosen", f"agent={auto['agent']}, since {auto['why']}, with"))
            for line in textwrap.wrap(chosen, 86):
                say(row("", line))
    except ConfigError:
        raise
    except Exception as error:  # in making the environment, which `train` shows as a traceback
        raise ConfigError(f"env.id: {raised_at(error.__cause__ or error)}") from None
    return Exit.OK


def _report(environments: Environments, found: list[str], settings: Settings) -> None:
    config, given = environments.config, settings.given
    if not config.trainer.gives_policy:
        say("The script can be started. Without trainer.policy_file, no environment is tried.")
        for warning in idle_keys(config, given):
            say(row("Warning", warning))
        return
    env = environments.main
    sample = play_at_random(env, config.env.metrics, config.env.action_mask)
    if absent := sorted(config.metric_names - sample.metric_names):
        found.append(f"No episode had {' or '.join(absent)}, which the config names as a metric.")
    scales_rewards = config.env.normalize_rewards or bool(config.env.reward_clip)
    found += findings(env, sample, config.env.normalize_observations, scales_rewards)
    found += filter(None, [mask_warning(environments)])
    shortest = min(sample.lengths, default=FALLBACK_STEP_LIMIT)
    if environments.is_open_ended and shortest >= FALLBACK_STEP_LIMIT:
        found.append(f"No episode ended by itself in {sample.steps:,} steps. Set env.step_limit.")
    elif environments.is_open_ended and settings.auto:
        found.append(
            "agent=auto fits its settings to the step limit, and this environment has none. "
            "Set env.step_limit to the most steps that an episode should have."
        )
    found += filter(None, [sharing_warning(environments)])
    found += [note.message for note in environments.notes_on_judging()]
    found += idle_keys(config, given)
    rows = [
        ("Sees", f"{env.observation_space!s:.150}"),
        ("Acts in", f"{env.action_space!s:.150}"),
        ("At random", _episodes(sample)),
        ("Metrics", ", ".join(sorted(sample.metric_names)[:30]) or "none in the last step's info"),
        ("Speed", f"{sample.steps / sample.seconds:,.0f} steps a second, without learning"),
        *([("Vectorised", _try_the_vectorised_form(environments))] if config.env.vector else []),
        *(("Warning", finding) for finding in found),
    ]
    count = counted(len(found), "warning") if found else "no warnings"
    way = (
        f"agent={config.agent.name}"
        if config.trainer.is_builtin
        else f"trainer={config.trainer.name}"
    )
    say(f"{config.env.id} can be trained with {way}, with {count}.")
    say("\n".join(row(*pair) for pair in rows))


def _try_the_vectorised_form(environments: Environments) -> str:
    """Plays it at random, which shows if it breaks its autoreset mode or its step limit."""
    options, rng = environments.config.env, np.random.default_rng(0)
    actions = actions_for(environments.main.action_space, options.action_mask)
    steps, seconds, deadline = 0, 0.0, time.monotonic() + _VECTOR_SECONDS
    with ExitStack() as cleanup:
        collector = vector_collector(environments, 0, cleanup)
        while time.monotonic() < deadline and steps < _MOST_TICKS * options.num_envs:
            chosen = np.array([actions.random(rng, row) for row in collector.observations])
            began = time.perf_counter()
            try:
                transitions = collector.step(chosen)
            except EnvFault as fault:
                raise ConfigError(f"env.vector: {fault.at(steps + 1, 'random play')}") from None
            collector.begin_episodes(transitions.ended)
            steps, seconds = steps + len(transitions.moved), seconds + time.perf_counter() - began
    return f"{steps / seconds:,.0f} steps a second, in {options.num_envs} at a time"


def _episodes(sample: Sample) -> str:
    if not sample.lengths:
        return f"{sample.steps:,} steps of one episode"
    lengths = " to ".join(f"{n:,}" for n in sorted({min(sample.lengths), max(sample.lengths)}))
    return (
        f"{len(sample.lengths):,} episodes of {lengths} "
        f"steps, {len(set(sample.trajectories)):,} different. Returns from "
        f"{min(sample.returns):.4g} to {max(sample.returns):.4g}, mean {fmean(sample.returns):.4g}"
    )
