import json
from statistics import fmean

import pytest

from rlpipe.store.run_folder import RunFolder
from support.training import env, train


def test_the_summary_of_negative_returns():
    script = [-float(n) for n in range(1, 121)]
    result = train(*env("Scripted", script=script), "train.steps=120", "train.frequency=10")
    summary = result.summary
    assert (result.episode_rewards, result.episode_steps) == (script, [1] * 120)
    assert (summary.best_reward, summary.average_reward) == (-1, -60.5)
    assert summary.final_average_reward == fmean(script[20:])
    assert result.avg_reward_last10 == -115.5
    assert (summary.total_episodes, summary.total_steps, summary.total_updates) == (120, 120, 11)
    assert RunFolder(result.run_dir).read_result() == result


def test_figures_without_data_are_null_and_a_skipped_gate_is_left_out():
    result = train(*env("Steady"), "train.steps=2", "exploration=none", "gate.episodes=0")
    stored = json.loads((result.run_dir / "result.json").read_text())
    assert stored["avgRewardLast10"] is stored["finalExplorationRate"] is None
    assert stored["summary"]["bestReward"] is stored["summary"]["averageLoss"] is None
    assert not {"gate", "error", "runDir"} & set(stored)


@pytest.mark.parametrize("text", ['{"formatVersion": 1, "se', '{"formatVersion": 1}'])
def test_a_damaged_result_is_made_again(text):
    first = train("run.dir=run")
    (first.run_dir / "result.json").write_text(text)
    again = train("run.dir=run")
    assert (again.weights_sha256, again.gate) == (first.weights_sha256, first.gate)
