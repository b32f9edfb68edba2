"""The gate as a stage: playing the policy and its baseline, the verdict, and the notes on it."""

import json
import logging
import zlib
from collections.abc import Container
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from rlpipe.config.schema import Gate as GateOptions
from rlpipe.config.settings import Settings
from rlpipe.config.wrappers import judged_with
from rlpipe.core.errors import ConfigError
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.metric_names import NameLimit
from rlpipe.core.policy import Policy
from rlpipe.core.protocols import State
from rlpipe.core.result import Baseline, Gate, Note
from rlpipe.core.secrets import scrub
from rlpipe.core.seeds import EpisodeSeeds
from rlpipe.envs.make import FALLBACK_STEP_LIMIT
from rlpipe.evaluation import notes, requirements
from rlpipe.evaluation.experience import Experience
from rlpipe.evaluation.gate import against_baseline, judge
from rlpipe.evaluation.player import Arena, Played, Player, metrics_of, returns_of
from rlpipe.evaluation.requirements import Requirement
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.recipes import gate_recipe, training_recipe
from rlpipe.runner.baseline import Rival, find_rival
from rlpipe.tracking.addresses import resolve_uri

# How much more is played before episodes that are all alike count as a deterministic task.
_EXTRA_EPISODES, _EXTRA_STEPS = 2000, 200_000
_NOT_GATED = Note("not_gated", "gate.episodes is 0, so the policy was not tested at all.")

log = logging.getLogger(__name__)


class Judgement(NamedTuple):
    gate: Gate | None
    notes: list[Note]


class Gating:
    """Plays a policy and its baseline on the gate's episodes, and gives the verdict."""

    def __init__(
        self,
        settings: Settings,
        environments: Environments,
        untrained: Policy,
        uri: str | None,
        trusted: Container[str],
        interrupt: Interrupt,
    ) -> None:
        """`trusted` is the code that the baseline may import."""
        self._config, self._wrappers = settings.config, judged_with(settings.public)
        self._environments, self._uri, self._trusted = environments, uri, trusted
        self._interrupt, self._options = interrupt, settings.config.gate
        self._players: dict[str, Player] = {}
        self._restored: State = {}
        self._required = {
            name: Requirement(**own.model_dump()) for name, own in self._options.require.items()
        }
        self.played: list[Played] = []  # in the latest `run`
        self.metric_values: dict[str, list[float]] = {}  # likewise
        if not self._config.trainer.gives_policy:
            self._options = self._options.model_copy(update={"episodes": 0})
        if not self._options.episodes:
            return
        self._players["ours"] = self._player(environments.for_gate(untrained))
        if count := self._players["ours"].held_out_episodes:
            if self._options.episodes not in (count, GateOptions().episodes):
                log.warning("gate.episodes: no effect, since %d episodes are held out.", count)
            self._options = self._options.model_copy(update={"episodes": count})

    def _player(self, arena: Arena) -> Player:
        seeds = EpisodeSeeds(self._config.seed or 0, "gate")
        return Player(arena, seeds, self._config.eval.deterministic, self._interrupt)

    def _player_of_best_actions(self) -> Player:
        player = self._players["best"] = self._player(self._players["ours"].arena)
        player.deterministic = True
        player.load_state_dict(self._restored.get("best", {}))
        return player

    def baseline(self) -> Rival | None:
        if not (self._options.baseline and self._options.episodes):
            return None
        return find_rival(self._environments, self._wrappers, self._uri, self._trusted)

    def run(self, policy: Policy, experience: Experience) -> Judgement:
        options = self._options
        if not options.episodes:
            return Judgement(None, [_NOT_GATED] if options.has_bar else [])
        player, rival = self._players["ours"], self.baseline()
        policy.check(player.arena.env)
        played = self.played = self._play(player, policy, options.episodes)
        values = self.metric_values = metrics_of(played, NameLimit(self._config.metric_names))
        seen, ranges = experience.worst_like(played), experience.with_metrics(values).metric_ranges
        worst = seen if options.worst_return is None else options.worst_return
        gate = judge(returns_of(played), options.min_return, options.confidence, worst)
        with_metrics = partial(
            requirements.with_metrics, values=values, requirements=self._required, seen=ranges
        )
        are_alike = len({episode.trajectory for episode in played}) == 1
        is_undecided = are_alike and with_metrics(gate).verdict == "inconclusive"
        if is_certain := is_undecided and self._is_deterministic(policy, played):
            gate, worst = judge(returns_of(played), options.min_return, options.confidence), None
        elif not (are_alike or player.deterministic) and played[0].start == played[1].start:
            are_alike = player.play_with_first_draws(policy, 1).trajectory == played[0].trajectory
        gate, found = self._described(gate, played), list(player.arena.notes)
        if options.baseline:
            gate = self._against(rival, gate, played, worst, found)
        gate = with_metrics(gate, is_certain=is_certain)
        found += requirements.notes_on(gate, played, ranges)
        if gate.verdict == "passed" and not player.deterministic:
            best = self._play(self._player_of_best_actions(), policy, options.episodes)
            theirs = judge(returns_of(best), options.min_return, options.confidence, worst)
            best_values = metrics_of(best, NameLimit(self._config.metric_names))
            if with_metrics(theirs, values=best_values).verdict == "failed":
                found.append(notes.best_actions_fail(theirs.mean))
        has_own_data = gate_recipe(self._config).kwargs != training_recipe(self._config).kwargs
        if not player.held_out_episodes:  # a listed one is checked by its name
            found += notes.on_holding_out(played, experience, are_alike, has_own_data)
        found += notes.on_scoring(played, player.arena.has_reward_wrapper)
        return Judgement(gate, [*found, *notes.on_the_bound(gate, played, seen)])

    def _play(self, player: Player, policy: Policy, episodes: int) -> list[Played]:
        setting = f"{self._env_checksum()} {self._required}"
        return player.play(policy, episodes, setting)

    def _is_deterministic(self, policy: Policy, played: list[Played]) -> bool:
        """Whether many more episodes are all alike too. A few may have missed a rare failure."""
        player = self._players["ours"]
        if player.held_out_episodes:
            return False
        extra = min(_EXTRA_EPISODES, _EXTRA_STEPS // max(played[0].own_steps, 1))
        counts = (*range(len(played), len(played) + extra, 100), len(played) + extra)

        def all_of(episode: Played) -> tuple[object, ...]:
            return episode.trajectory, *map(episode.metrics.get, self._required)

        return all(len({*map(all_of, self._play(player, policy, n))}) == 1 for n in counts)

    def _described(self, gate: Gate, played: list[Played]) -> Gate:
        limit = self._players["ours"].arena.users_limit
        if not (limit and any(e.cut_off and e.own_steps >= limit for e in played)):
            limit = FALLBACK_STEP_LIMIT if any(e.is_endless for e in played) else None
        return replace(
            gate,
            cut_off=sum(episode.cut_off for episode in played),
            step_limit=limit,
            distinct_episodes=len({episode.trajectory for episode in played}),
            worst_return=self._options.worst_return,
            env_checksum=self._env_checksum(),
        )

    def _against(
        self,
        rival: Rival | None,
        gate: Gate,
        played: list[Played],
        worst: float | None,
        found: list[Note],
    ) -> Gate:
        """Adds the test against the baseline, and its notes to `found`."""
        options = self._options
        assert options.baseline
        address = rival.address if rival else None
        baseline = Baseline(name=options.baseline, margin=options.margin, found=address)
        if rival is None:
            store = scrub(resolve_uri(self._uri))
            log.warning(
                "gate.baseline: %s does not exist yet in %s, so it is not tested.",
                *(baseline.name, store),
            )
            found.append(
                Note("no_baseline", f"{baseline.name} does not exist, so it was not tested.")
            )
            return replace(gate, baseline=baseline)
        player = self._players["baseline"] = self._player(rival.arena)
        player.load_state_dict(self._restored.get("baseline", {}))
        try:
            theirs = self._play(player, rival.policy, options.episodes)
        except ConfigError as error:
            raise ConfigError(f"gate.baseline: {error}") from error
        returns = rival.comparable_returns(played, theirs)
        found += [*rival.notes, *rival.notes_on_its_form(theirs)]
        strict = against_baseline(gate, baseline, *returns, worst)
        if options.worst_return is not None:
            return strict
        # Two policies that never fail could otherwise not replace each other without a margin.
        gate = against_baseline(gate, baseline, *returns)
        if gate.verdict == "passed" != strict.verdict:
            found.append(notes.unseen_failures(len(played)))
        return gate

    def _env_checksum(self) -> str | None:
        if not (kwargs := self._options.env.kwargs):
            return None
        return f"{zlib.crc32(json.dumps(kwargs, sort_keys=True, default=str).encode()):08x}"

    def is_as_asked(self, gate: Gate | None) -> bool:
        """Whether a stored gate was run with the present options."""
        options = self._options
        if gate is None or not options.episodes:
            return gate is None and not options.episodes
        baseline = gate.baseline and (gate.baseline.name, gate.baseline.margin)
        required = {name: (m.min, m.max, m.worst) for name, m in gate.requirements.items()}
        same = ("episodes", "min_return", "worst_return", "confidence")
        return (
            all(getattr(gate, key) == getattr(options, key) for key in same)
            and baseline == (options.baseline and (options.baseline, options.margin))
            and required == self._required
            and gate.env_checksum == self._env_checksum()
        )

    def state_dict(self) -> State:
        return self._restored | {name: own.state_dict() for name, own in self._players.items()}

    def load_state_dict(self, state: State) -> None:
        self._restored = state
        for name, player in self._players.items():
            player.load_state_dict(state.get(name, {}))
