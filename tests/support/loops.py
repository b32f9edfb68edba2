"""Training loops as users write them, for `trainer=function`."""

import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

import rlpipe


class Best(nn.Sequential):
    def forward(self, observations):
        return self.scores(observations).argmax(-1)

    def scores(self, observations):
        return super().forward(observations)


def _cell(observation):
    return int(observation[0] > 0)


def table(run, step_size=0.5, keeps_state=True, most_steps=99):
    """Reports a closure after each episode, or after `most_steps` of it."""
    env = run.make_env()
    values = run.state["values"] if run.state else np.zeros((2, 2))

    def policy(observation):
        return int(np.argmax(values[_cell(observation)] + 1e-9 * run.rng.random(2)))

    while True:
        observation, _ = env.reset()
        for _ in range(most_steps):
            action = env.action_space.sample() if run.rng.random() < 0.5 else policy(observation)
            after, reward, *ends, _ = env.step(action)
            row = values[_cell(observation)]
            row[action] += step_size * (reward - row[action])
            observation = after
            if any(ends):
                break
        if run.report(policy, state={"values": values} if keeps_state else None):
            return


def network(run, step_size=0.05):
    """Reports a module after every step, and draws from every global generator."""
    env = run.make_env()
    observation, _ = env.reset(seed=1)
    model = Best(nn.Linear(env.observation_space.shape[0], 8), nn.Dropout(0.1), nn.Linear(8, 2))
    adam = torch.optim.Adam(model.parameters(), step_size)
    if run.state:
        model.load_state_dict(run.state["model"])
        adam.load_state_dict(run.state["adam"])
    while True:
        scores = model.scores(torch.tensor(observation))
        explores = random.random() < np.random.rand()
        action = env.action_space.sample() if explores else int(scores.argmax())
        observation, reward, *ends, _ = env.step(action)
        adam.zero_grad()
        (loss := (scores[action] - reward) ** 2).backward()
        adam.step()
        rlpipe.log("loss", loss.item())
        if any(ends):
            observation, _ = env.reset()
        if run.report(model, state={"model": model.state_dict(), "adam": adam.state_dict()}):
            return


def vector(run, mode="SameStep"):
    """Steps three environments at once."""
    envs = gym.vector.SyncVectorEnv([run.make_env] * 3, autoreset_mode=mode)
    weights = run.state["weights"] if run.state else np.zeros(envs.single_observation_space.shape)
    observations, _ = envs.reset()

    def policy(observation):
        return int(observation @ weights > 0)

    while not run.report(policy, state={"weights": weights}):
        actions = envs.action_space.sample()
        weights += observations.T @ (actions - 0.5)
        observations, *_ = envs.step(actions)


def reporting(policy, state=None, reports=1000):
    """A loop that takes one action throughout, and reports this after each episode."""

    def loop(run):
        for _ in range(reports):
            with run.make_env() as env:
                env.reset()
                while not any(env.step(env.action_space.sample())[2:4]):
                    pass
            if run.report(policy, state=state):
                return

    return loop


def reporting_a_constant(action):
    return reporting(lambda _: action)
