"""The gate as a stage: finding the baseline, playing both policies, and the verdict."""

import logging
from collections.abc import Container
from dataclasses import replace

from rlpipe.config.schema import Gate as GateOptions
from rlpipe.core.errors import ConfigError
from rlpipe.core.policy import Policy
from rlpipe.core.result import Baseline, Gate
from rlpipe.core.secrets import scrub
from rlpipe.evaluation.gate import against_baseline, judge
from rlpipe.evaluation.player import Player
from rlpipe.runner.locate import find_policy
from rlpipe.tracking.addresses import resolve_uri

log = logging.getLogger(__name__)


class Gating:
    def __init__(
        self, options: GateOptions, player: Player, uri: str | None, trusted: Container[str]
    ) -> None:
        """`trusted` is the code that the baseline may import."""
        self._trusted = trusted
        if options.episodes and (count := player.held_out_episodes):
            if options.episodes not in (count, GateOptions().episodes):
                log.warning("gate.episodes: no effect, since %d episodes are held out.", count)
            options = options.model_copy(update={"episodes": count})
        self._options, self._player, self._uri = options, player, uri

    def baseline(self) -> tuple[Policy, str] | None:
        """The baseline and its address, looked up anew, since an alias may move during a run."""
        if not (self._options.baseline and self._options.episodes):
            return None
        try:
            found = find_policy(self._options.baseline, self._uri, self._trusted)
            if found:
                found[0].check(self._player.env)
        except ConfigError as error:
            raise ConfigError(f"gate.baseline: {error}") from error
        return found

    def run(self, policy: Policy) -> Gate | None:
        options = self._options
        if not options.episodes:
            return None
        policy.check(self._player.env)
        found = self.baseline()
        played = self._player.play(policy, "gate", options.episodes)
        gate = judge(played, options.min_return, options.confidence)
        if not options.baseline:
            return gate
        baseline = Baseline(name=options.baseline, margin=options.margin, found=found and found[1])
        if found is None:
            log.warning(
                "gate.baseline: %s does not exist yet in %s, so it is not tested.",
                *(baseline.name, scrub(resolve_uri(self._uri))),
            )
            return replace(gate, baseline=baseline)
        theirs = self._player.play(found[0], "gate", options.episodes, "baseline")
        return against_baseline(gate, baseline, played, theirs)

    def is_as_asked(self, gate: Gate | None) -> bool:
        """Whether a stored gate was run with the present options."""
        options = self._options
        if gate is None or not options.episodes:
            return gate is None and not options.episodes
        baseline = gate.baseline and (gate.baseline.name, gate.baseline.margin)
        return (gate.episodes, gate.min_return, gate.confidence, baseline) == (
            *(options.episodes, options.min_return, options.confidence),
            options.baseline and (options.baseline, options.margin),
        )
