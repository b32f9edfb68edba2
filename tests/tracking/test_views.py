import json

from rlpipe.tracking import study_page, views


def test_the_view_of_a_very_large_space_still_fits_a_tag():
    keys = [f"env.kwargs.{'long_' * 20}{number}" for number in range(100)]
    _, view = views.trials_view_tag("study", "name" * 2000, keys, False, 40)
    assert len(view) <= 5000
    assert f"params.`{keys[0]}`" in json.loads(json.loads(view)["state"])["selectedColumns"]


def test_a_trials_values_are_short_and_still_told_apart():
    params = {"agent.step_size": 8.050751123e-05, "agent.hidden": [8, 8], "env.kwargs.hidden": True}
    short = "step_size=8.051e-05 agent.hidden=[8,8] env.kwargs.hidden=True"
    assert study_page.short_values(params) == short
