"""Brings what earlier releases stored into today's formats. It works on plain data alone."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from rlpipe.core.protocols import State
from rlpipe.networks.spec import infer_spec

_SAME_IN_A_POLICY = (
    *("agent", "backend", "step", "weights", "exploration"),
    *("observation_space", "action_space", "observation_moments"),
)
_PIPELINE_PARTS = ("journal", "loop", "progress", "player", "evaluations", "early_stop")


def policy_from_version_1(old: State) -> State:
    """Version 1 had only network policies, no network spec, and one `head` for all algorithms."""
    spec, head = infer_spec(old["weights"], old.get("encoder")), old["head"]
    if old.get("actor"):
        pass  # a plug-in's actor is still given the whole head
    elif old["agent"] == "dqn":
        dueling, atoms = head["dueling"], head["atoms"]
        v_min, v_max = (head["v_min"], head["v_max"]) if atoms > 1 else (0.0, 0.0)
        head = {"dueling": dueling, "atoms": atoms, "v_min": v_min, "v_max": v_max}
        if dueling and spec.hidden:  # or noise would join the two streams
            width, half = spec.hidden[-1], spec.hidden[-1] // 2
            blocks = (0, atoms, half, width), (atoms, spec.outputs, 0, half)
            spec = replace(spec, zero_blocks=blocks)
    else:
        head = {"choices": head["choices"]} if old["agent"] == "ppo" else {}
    return {
        "kind": "network",
        **{name: old[name] for name in _SAME_IN_A_POLICY},
        "network": vars(spec),
        "head": head,
        "plug_in_actor": old.get("actor"),
        "trained_on": old.get("trained_on", ()),
    }


def checkpoint_from_version_1(old: State) -> State:
    """Version 1 kept the trainer's parts among the pipeline's, and a part for each environment."""
    parts = {name: old.pop(name) for name in _PIPELINE_PARTS}
    if "dialogue_log" in old:
        parts["env_monitor"] = old.pop("dialogue_log")
    # It kept too little of the episodes of an unfinished evaluation or gate, so they play again.
    parts |= {"player": {}, "gate": {}}
    parts["progress"] |= {"starts": np.zeros(0, np.uint32), "worst_own_return": None}
    scores = [score for score, _ in parts["evaluations"]["ranking"]]
    parts["evaluations"]["seen"] = {"worst_return": min(scores, default=None)}
    if best := parts["evaluations"]["best"]:
        parts["evaluations"]["best"] = policy_from_version_1(best)
    window = parts["journal"]["window"]
    counts = {"reward": "steps", "loss": "trained", "exploration": "explored"}
    totals = {name: [window[name], window[count]] for name, count in counts.items()}
    parts["journal"]["window"] = {name: total for name, total in totals.items() if total[1]}
    for driver in old["workers"]["each"] if "workers" in old else [old]:
        _join_environments(driver)
    return {**parts, "trainer": old}


def checkpoint_from_version_2(parts: State) -> None:
    """Version 2 had arrays for each environment's episode in progress. They are joined in place."""
    trainer = parts["trainer"]
    for driver in trainer["workers"]["each"] if "workers" in trainer else [trainer]:
        for name in [name for name in driver if name.partition("@")[0] == "collector"]:
            each = driver[name].pop("each")
            actions = [own["actions"] for own in each if len(own["actions"])]
            driver[name] |= {
                "episodes_begun": [own["episodes_begun"] for own in each],
                "lengths": [len(own["actions"]) for own in each],
                "returns": [own["episode_return"] for own in each],
                "actions": np.concatenate(actions) if actions else np.zeros(0),
                "observations": np.array([own["observation"] for own in each]),
            }


def _join_environments(driver: State) -> None:
    """In a population, the names of a member's parts end in `@NUMBER`."""
    for member in [name.removeprefix("agent") for name in driver if name.startswith("agent")]:
        collectors, agent = _take_numbered(driver, "collector", member), driver[f"agent{member}"]
        exact = all(collector["exact"] for collector in collectors)
        driver[f"collector{member}"] = {"each": collectors, "exact": exact}
        agent["exploration"] = {"each": _take_numbered(agent, "exploration")}
        if "continues" in (rollout := agent.get("replay", {})):  # PPO now sets rows to come ahead
            rollout["continues"][rollout["added"] % len(rollout["continues"]) :] = True
        if n_steps := _take_numbered(agent, "n_step"):
            agent["n_step"] = {"waiting": [own["waiting"] for own in n_steps]}
        if scales := _take_numbered(agent, "reward_scale"):
            returns = [own["return"] for own in scales]
            agent["reward_scale"] = {"returns": returns, "moments": scales[0]["moments"]}


def _take_numbered(parts: State, name: str, ending: str = "") -> list[Any]:
    """Removes and returns `name`, `name1`, `name2` and so on, which were stored in that order."""
    return [parts.pop(key) for key in list(parts) if re.fullmatch(rf"{name}\d*{ending}", key)]
