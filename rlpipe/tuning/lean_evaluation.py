"""Evaluations that are no larger than a sweep's decisions need.

Runs differ far more from seed to seed than their evaluations do from episode to episode, so time
is better spent on more runs. `area` is a mean, which fewer episodes do not bias.
"""

from collections.abc import Collection

from rlpipe.config.schema import Config
from rlpipe.core.trees import is_under
from rlpipe.runner.assembly.recipes import evaluation_recipe

_FEWEST_EPISODES = 3
_SHARE_OF_TRAINING = 0.5  # the most steps that evaluation plays, if those few episodes allow


def lean_evaluation(config: Config, given: Collection[str], rungs: int) -> dict[str, int]:
    """Values for `eval.every` and `eval.episodes`, unless the user has `given` them."""
    options, steps = config.eval, config.train.steps
    # These go by one evaluation, or by a metric that may need many episodes to show.
    if config.early_stop.watches_evaluations or config.gate.require or options.metric != "return":
        return {}
    if options.unit != "step" or not steps:
        return {}
    every = options.every
    if not is_under("eval.every", *given):  # so that all runs have the same points on their curves
        every = min(every, max(steps // rungs, 1))
    episodes, step_limit = options.episodes, evaluation_recipe(config).step_limit
    if step_limit and not is_under("eval.episodes", *given):
        affordable = int(every * _SHARE_OF_TRAINING / step_limit)
        episodes = min(episodes, max(affordable, _FEWEST_EPISODES))
    return {"eval.every": every, "eval.episodes": episodes}
