"""The blueprint that a user's own learner is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from rlpipe.algorithms import blueprint as shared
from rlpipe.algorithms.options import AgentOptions


@dataclass(frozen=True)
class Head:
    """How a plug-in's actor reads its weights. It is stored with the policy."""

    dueling: bool = False
    atoms: int = 1  # 1 is a plain value. More are a distribution from `v_min` to `v_max`
    v_min: float = 0.0
    v_max: float = 0.0
    choices: Sequence[int] = ()
    activation: str = "relu"


@dataclass(frozen=True)
class Blueprint(shared.Blueprint):
    """The shared blueprint, with the options of the algorithm that the plug-in stands in for."""

    head: Head = Head()
    double: bool = False
    noisy: bool = False
    twin: bool = False
    policy_delay: int = 1
    target_noise: float = 0.0
    target_noise_clip: float = 0.0
    clip_range: float = 0.2
    entropy_weight: float = 0.0


def for_plug_in(blueprint: shared.Blueprint, options: AgentOptions) -> Blueprint:
    given: dict[str, Any] = {"dueling": False, "categorical": False, **dict(options)}
    support = (given["atom_size"], given["v_min"], given["v_max"]) if given["categorical"] else ()
    head = replace(Head(given["dueling"], *support), activation=blueprint.activation)
    declared = type(options).model_fields  # so that the plug-in's own arguments are left out
    own = {field.name: given[field.name] for field in fields(Blueprint) if field.name in declared}
    return Blueprint(**own | vars(blueprint), head=head, twin=options.name == "td3")
