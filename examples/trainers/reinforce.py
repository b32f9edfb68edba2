"""REINFORCE as a plain torch loop. docs/your-loop.md shows the lines that tie it to rlpipe.

rlpipe train --config-dir examples/trainers +exp=reinforce
"""

import torch
from torch import nn


class Actor(nn.Module):
    def __init__(self, features, actions):
        super().__init__()
        self.scores = nn.Sequential(nn.Linear(features, 64), nn.Tanh(), nn.Linear(64, actions))

    def forward(self, observations):
        return self.scores(observations).argmax(-1)


def train(run, step_size=0.005, discount=0.99):
    env = run.make_env()
    actor = Actor(env.observation_space.shape[0], env.action_space.n)
    adam = torch.optim.Adam(actor.parameters(), step_size)
    if run.state:
        actor.load_state_dict(run.state["actor"])
        adam.load_state_dict(run.state["adam"])
    while not run.report(actor, state={"actor": actor.state_dict(), "adam": adam.state_dict()}):
        observation, _ = env.reset()
        log_chances, rewards, is_over = [], [], False
        while not is_over:
            scores = actor.scores(torch.as_tensor(observation, dtype=torch.float32))
            choice = torch.distributions.Categorical(logits=scores)
            action = choice.sample()
            observation, reward, terminated, truncated, _ = env.step(action.item())
            log_chances.append(choice.log_prob(action))
            rewards.append(reward)
            is_over = terminated or truncated

        returns = torch.tensor(rewards)
        for step in reversed(range(len(rewards) - 1)):
            returns[step] += discount * returns[step + 1]
        advantages = (returns - returns.mean()) / (returns.std(correction=0) + 1e-8)
        loss = -(torch.stack(log_chances) * advantages).mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
