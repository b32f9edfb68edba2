"""A task-oriented dialogue with a simulated user, in dialogue acts."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlpipe.core.protocols import Array, State
from rlpipe.envs.builtin.dialogue_log import DialogueLog
from rlpipe.envs.builtin.goals import SLOTS, Goal, random_goal

CONFIRM, ANSWER, CLOSE = range(SLOTS, SLOTS + 3)  # the actions before these ask for a slot
ACTS = (*["ask"] * SLOTS, "confirm", "answer", "close")
TURNS = 20
_FOR_THE_GOAL, _FOR_CONFIRMING, _FOR_A_TURN = 1.0, 0.3, -0.01


class Conversation(gym.Env[Array, Any]):
    """The users are random, or come from `transcripts`, of which one fold is kept for the gate."""

    def __init__(self, transcripts: str | None = None, folds: int = 5, fold: int = 0) -> None:
        self.observation_space = spaces.Box(0, 1, (2 * SLOTS + 4,))
        self.action_space = spaces.Discrete(len(ACTS))
        self.transcripts: State | None = None
        self.training_ids: list[str] = []
        self.held_out_ids: list[str] = []
        goals: dict[str, Goal] = {}
        if transcripts is None and (folds, fold) != (5, 0):
            raise ValueError("folds and fold are for transcripts")
        if transcripts is not None:
            from rlpipe.envs.builtin.transcripts import read

            goals, self.transcripts = read(str(transcripts))
            if folds not in range(2, len(goals) // 2 + 1) or fold not in range(int(folds)):
                raise ValueError(
                    f"there are {len(goals)} dialogues. folds is at least 2 and at most half of "
                    "that, and fold is from 0 to folds - 1"
                )
            self.training_ids = [name for n, name in enumerate(goals) if n % folds != fold]
            self.held_out_ids = list(goals)[int(fold) :: int(folds)]
        self._training = [goals[name] for name in self.training_ids]
        self._held_out = [goals[name] for name in self.held_out_ids]
        self.rlpipe_training_monitor = DialogueLog(ACTS, self.transcripts)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if options and "held_out" in options:
            self._goal = self._held_out[options["held_out"]]
        elif self._training:
            self._goal = self._training[self.np_random.integers(len(self._training))]
        else:
            self._goal = random_goal(self.np_random)
        self._missing = set(self._goal.wanted - self._goal.opening)
        self._settled = set(self._goal.opening)  # given, or said not to matter
        self._questions, self._turn, self._is_confirmed = self._goal.questions, 0, False
        return self._observe(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._turn += 1
        reward, missing, is_completed = _FOR_A_TURN, self._missing, False
        if action < self._goal.slots:
            self._tell(int(action))
        elif action == CONFIRM and not missing:
            reward += _FOR_CONFIRMING * (not self._is_confirmed)
            self._is_confirmed = True
        elif action == CONFIRM and min(missing) >= self._goal.required:
            self._tell(min(missing))  # a summary that lacks only a preference is corrected
        elif action == ANSWER and not missing:
            self._questions = max(self._questions - 1, 0)
        elif action == CLOSE:
            is_completed = not (missing or self._questions)
            reward += _FOR_THE_GOAL * is_completed
        is_closed = bool(action == CLOSE)
        is_cut = self._turn >= TURNS and not is_closed
        return self._observe(), reward, is_closed, is_cut, {"completed": is_completed}

    def _tell(self, slot: int) -> None:
        told = next((said for said in self._goal.utterances if slot in said), {slot})
        self._settled |= told
        self._missing -= told

    def _observe(self) -> Array:
        goal, observation = self._goal, np.zeros(2 * SLOTS + 4, np.float32)
        unsettled = [slot for slot in range(goal.slots) if slot not in self._settled]
        observation[[slot + SLOTS * (slot >= goal.required) for slot in unsettled]] = 1
        lacks_required = any(slot < goal.required for slot in unsettled)
        is_asking = bool(self._questions) and not self._missing
        observation[-4:] = lacks_required, is_asking, self._is_confirmed, self._turn / TURNS
        return observation
