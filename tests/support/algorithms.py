"""Actors, learners and stored policies, without a run around them."""

import numpy as np

from rlpipe.algorithms import registry
from rlpipe.config.agent_keys import agent_options
from rlpipe.networks.spec import infer_spec
from rlpipe.policies.loading import restore_policy
from rlpipe.store.policy_file import read_policy


def actor(backend, folder, weights, **head):
    return registry.make_actor(backend, folder, infer_spec(weights, None), weights, head)


def learner(backend, agent, blueprint, **keys):
    options = agent_options({"name": agent, **keys})
    return registry.make_learner(backend, blueprint, options, np.random.default_rng(0))


def stored_policy(path):
    return restore_policy(read_policy(path), ())
