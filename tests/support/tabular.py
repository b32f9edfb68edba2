"""A trainer and a policy that share no code with rlpipe's agents: Q-learning in a table.

`python -m support.tabular KEY=VALUE ...` trains with it, as `rlpipe train` would with an agent.
"""

import hashlib
import sys

import numpy as np

from rlpipe import ConfigError
from rlpipe.config.compose import Composer
from rlpipe.core.trainer import Step, TrainerInfo
from rlpipe.runner import invocation

KIND = "support.tabular.TablePolicy"


class TablePolicy:
    """Obeys masks. It remembers its last choice in each state, and then avoids it."""

    needs_masks, foreign_code = True, (KIND,)

    def __init__(self, table, step):
        self.table, self.step = table, step
        self.sha256 = hashlib.sha256(table.tobytes()).hexdigest()

    def check(self, env):
        spaces = env.observation_space, env.action_space
        if tuple(getattr(space, "n", None) for space in spaces) != self.table.shape:
            raise ConfigError("the policy was not made for these spaces.")

    def act(self, inputs):
        actions, memories = [], []
        for row, state in enumerate(inputs.observations):
            tried = inputs.memories[row] or {}
            values = np.where(inputs.masks[row], self.table[state], -np.inf)
            if state in tried:
                values[tried[state]] -= 1e6
            if inputs.rngs:
                values += inputs.rngs[row].gumbel(size=len(values))
            actions.append(int(values.argmax()))
            memories.append({**tried, state: actions[-1]})
        return actions, memories

    def state_dict(self):
        return {"kind": KIND, "table": self.table, "step": self.step}

    @classmethod
    def from_state(cls, state, trusted):
        return cls(state["table"], state["step"])


class TableTrainer:
    """It calls back only between episodes, so that an environment's state need not be saved."""

    info = TrainerInfo("tabular", "numpy", "a table needs no more", {})
    replay, is_resumable = None, True

    def __init__(self, setup):
        env = setup.environments.main
        self._env, self._rng = env, np.random.default_rng(setup.seed)
        self._table = np.zeros((env.observation_space.n, env.action_space.n))

    def train(self, run):
        while run.keep_going():
            self._episode(run)

    def _episode(self, run):
        state, info = self._env.reset(seed=int(self._rng.integers(2**29)) * 3)
        total, number, is_over = 0.0, 0, False
        while not is_over:
            noise = 1e-3 * self._rng.random(self._table.shape[1])
            action = int(
                np.where(info["action_mask"], self._table[state] + noise, -np.inf).argmax()
            )
            following, reward, terminated, truncated, info = self._env.step(action)
            future = 0 if terminated else self._table[following, info["action_mask"] > 0].max()
            error = reward + 0.99 * future - self._table[state, action]
            self._table[state, action] += error
            state, total, number = following, total + reward, number + 1
            is_over = terminated or truncated
            update = {"loss": error**2, "q": future}
            ended = total if is_over else None
            run.record(Step(number, action, float(reward), info, terminated, ended, [update]))

    def policy(self, step):
        return TablePolicy(self._table.copy(), step)

    def weights(self):
        return {"table": {"q": self._table.copy()}}

    def gauges(self):
        return {"visited": int(self._table.any(axis=1).sum())}

    def report(self):
        return {"states_visited": self.gauges()["visited"]}

    def state_dict(self):
        return {"table": self._table, "rng": self._rng.bit_generator.state}

    def load_state_dict(self, state):
        self._table, self._rng.bit_generator.state = state["table"], state["rng"]


def train(overrides, callbacks=(), make_trainer=TableTrainer):
    settings = Composer().settings(overrides)
    return invocation.train(settings, ["tabular", *overrides], callbacks, make_trainer=make_trainer)


if __name__ == "__main__":
    sys.exit(train(sys.argv[1:]).exit_code)
