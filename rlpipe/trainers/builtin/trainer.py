"""The `Trainer` for rlpipe's own agents, and what it takes its steps from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from rlpipe.agents.agent import Agent
from rlpipe.core import clock, user_log
from rlpipe.core.policy import Policy
from rlpipe.core.progress import Budget
from rlpipe.core.protocols import Metrics, Reporter, Ring, State, Stateful, Weights
from rlpipe.core.trainer import QuietSteps, Run, Step, TrainerInfo
from rlpipe.envs.normalize import ByteScale


class Driver(Protocol):
    """Takes one or more agents through their environments, a tick at a time."""

    @property
    def agent(self) -> Agent:
        """The one whose policy is the run's."""

    @property
    def exact(self) -> bool:
        """Whether the run is as it would be if it had never been resumed."""

    def parts(self) -> dict[str, Stateful]:
        """What checkpoints save, in the order in which it is restored."""

    def begin(self, restored: bool, record_interval: int) -> None:
        """Gets the environments ready for the first tick. The interval is the `Run`'s."""

    def tick(
        self, steps: int, episodes: int, until: Callable[[], Budget]
    ) -> Iterator[Step | QuietSteps]:
        """Goes on from those counts. A tick of no fixed length ends when `until()` is spent."""


@dataclass(kw_only=True)
class BuiltinTrainer:
    info: TrainerInfo
    driver: Driver
    freeze: Callable[[Agent, int], Policy]  # makes an agent's policy, at a step
    replay: Ring | None
    parts: dict[str, Stateful]  # all that has state, the driver's included
    reporters: list[Reporter]  # beside the driver's agent
    is_resumable: bool = True
    _run: Run | None = field(default=None, init=False)
    _is_restored: bool = field(default=False, init=False)

    def train(self, run: Run) -> None:
        self._run, driver = run, self.driver
        driver.begin(self._is_restored, run.record_interval)
        if self.info.backend == "fused":
            # Compiling takes long, and in the middle of a step a signal could not cut it short.
            with user_log.muted(), clock.stopped():
                driver.agent.compile_kernels(run.interrupt)
        while run.keep_going():
            for step in driver.tick(run.steps, run.episodes, run.next_duty):
                if isinstance(step, Step):
                    run.record(step)
                else:
                    run.record_quiet(step)

    def policy(self, step: int) -> Policy:
        return self.freeze(self.driver.agent, step)

    def weights(self) -> dict[str, Weights]:
        return self.driver.agent.learner.weights()

    def begin_from(self, networks: dict[str, Weights], policy: State) -> None:
        agent = self.driver.agent
        state = agent.learner.state_dict()
        for name, weights in networks.items():
            state[name] |= {"weights": weights, "target": weights if state[name]["target"] else {}}
        agent.learner.load_state_dict(state)
        if agent.observation_moments:
            size = agent.features - agent.actions.mask_size
            unscaled = ByteScale(size).state_dict()  # for weights that knew raw bytes
            agent.observation_moments.load_state_dict(policy["observation_moments"] or unscaled)

    def gauges(self) -> Metrics:
        reporters = self.driver.agent, *self.reporters
        return {name: value for part in reporters for name, value in part.gauges().items()}

    def report(self) -> State:
        agent, counts = self.driver.agent, (0, 0)
        if self._run:
            counts = self._run.steps, self._run.episodes
        fields = {
            "exact": self.driver.exact,
            "final_exploration_rate": agent.exploration_rates(*counts)[0],
        }
        for part in (agent, *self.reporters):
            fields |= part.report()
        return fields

    def state_dict(self) -> State:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state: State) -> None:
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        self._is_restored = True
