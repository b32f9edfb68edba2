"""Makes `trainer=fixed`: finds the policy, and refuses it unless it can play here."""

import json
from contextlib import chdir

from rlpipe.config.wrappers import judged_with
from rlpipe.core.errors import ConfigError
from rlpipe.core.result import Note
from rlpipe.core.trainer import TrainerInfo
from rlpipe.evaluation.experience import Experience
from rlpipe.evaluation.first_action import try_first_action
from rlpipe.policies.function import FunctionPolicy
from rlpipe.policies.loading import taking_masks
from rlpipe.runner.assembly.backend import thread_limit
from rlpipe.runner.assembly.trainers import Setup
from rlpipe.runner.locate import NOT_STORED, Found, find_policy, is_python_function
from rlpipe.store.provenance import source_digest
from rlpipe.trainers.fixed import FixedTrainer

_UNKNOWN_WRAPPERS = Note(
    "wrappers_unknown",
    "The policy's file does not say which wrappers it was trained with, so it played with this "
    "run's. Name its run folder in place of the file.",
)


def make(setup: Setup) -> FixedTrainer:
    config, target = setup.config, str(setup.config.trainer.target)
    setup.cleanup.enter_context(thread_limit("auto", config.threads))
    try:
        with chdir(setup.environments.home):  # the environment may have moved elsewhere
            found = _find(target, setup)
        _refuse_other_wrappers(found, setup)
        policy = taking_masks(found.policy) if config.env.action_mask else found.policy
        try_first_action(policy, target, setup.environments.for_gate(policy).env)
    except ConfigError as error:
        if str(error).startswith("trainer.kwargs"):
            raise
        raise ConfigError(f"trainer.target: {str(error).removeprefix('eval.env: ')}") from error
    if config.publish.model_name:
        from rlpipe.shipping.onnx_graph import to_onnx  # imports torch

        try:
            to_onnx(policy)
        except ConfigError as error:
            raise ConfigError(f"publish.model_name: {error}") from error
    notes = [_UNKNOWN_WRAPPERS] if found.is_from_a_run and found.wrappers is None else []
    notes += [] if policy.state_dict() else [Note("policy_not_stored", NOT_STORED)]
    experience = found.experience.to_state()
    return FixedTrainer(
        TrainerInfo(target, "fixed", "trainer=fixed trains nothing", {}),
        policy,
        (is_python_function(target) and source_digest(target)) or policy.sha256,
        {"env_id": found.env_id, "wrappers": found.wrappers, "experience": experience},
        notes,
    )


def _find(target: str, setup: Setup) -> Found:
    kwargs = setup.config.trainer.kwargs
    if is_python_function(target):
        return Found(FunctionPolicy.imported(target, kwargs), target, None, Experience(), False)
    if kwargs:
        raise ConfigError(
            f"trainer.kwargs.{next(iter(kwargs))}: only a function takes arguments, and {target} "
            "is none."
        )
    if (found := find_policy(target, setup.tracking_uri, setup.trusted)) is None:
        raise ConfigError(f"{target} does not exist.")
    return found


def _refuse_other_wrappers(found: Found, setup: Setup) -> None:
    if found.wrappers not in (None, judged_with(setup.config.model_dump(mode="json"))):
        own = json.dumps(found.wrappers, separators=(",", ":")).replace('"', "")
        raise ConfigError(
            f"{found.address} must play with its own wrappers. Give 'env.wrappers={own}', or use "
            "`rlpipe eval`, which takes them from its run."
        )
