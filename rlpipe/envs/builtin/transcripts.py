"""Reads users' goals from a folder in the Schema-Guided Dialogue format (Rastogi et al. 2020)."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State
from rlpipe.envs.builtin.goals import MOST_QUESTIONS, SLOTS, Goal

_SCHEMA = "schema.json"
_Upper = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
Model = TypeVar("Model", bound=BaseModel)


class _Intent(BaseModel):
    name: str
    required_slots: list[str]
    optional_slots: dict[str, Any]


class _Service(BaseModel):
    service_name: str
    intents: list[_Intent]


class _Act(BaseModel):
    act: Annotated[str, _Upper]
    slot: str = ""


class _Belief(BaseModel):
    active_intent: str


class _Frame(BaseModel):
    service: str
    actions: list[_Act]
    state: _Belief | None = None


class _Turn(BaseModel):
    speaker: Annotated[Literal["USER", "SYSTEM"], _Upper]
    frames: list[_Frame]


class _Dialogue(BaseModel):
    dialogue_id: str
    turns: list[_Turn]


def read(source: str) -> tuple[dict[str, Goal], State]:
    """The goals by dialogue id, ordered by the id's hash, and a summary of what was read.

    The summary's `sha256` covers the parsed content, so it ignores the files' formatting.
    """
    folder = Path(source).expanduser()
    files = {
        path.name.lower(): path for path in folder.glob("[!.]*") if path.suffix.lower() == ".json"
    }
    if _SCHEMA not in files or len(files) < 2:
        raise ConfigError(f"{source} must be a folder with {_SCHEMA} and files of dialogues.")
    services = _parsed(files.pop(_SCHEMA), _Service, "service_name")
    intents = {(s.service_name, intent.name): intent for s in services for intent in s.intents}
    digest = hashlib.sha256("".join(service.model_dump_json() for service in services).encode())
    goals, turns = {}, 0
    for _, path in sorted(files.items()):
        for dialogue in _parsed(path, _Dialogue, "dialogue_id"):
            try:
                if dialogue.dialogue_id in goals:
                    raise ValueError("an earlier dialogue has this id")
                goals[dialogue.dialogue_id] = _goal(dialogue, intents)
            except ValueError as error:
                raise ConfigError(f"{path}, dialogue {dialogue.dialogue_id}: {error}.") from None
            turns += len(dialogue.turns)
            digest.update(dialogue.model_dump_json().encode())
    summary = {"source": source, "dialogues": len(goals), "turns": turns}
    shuffled = sorted(goals, key=lambda name: hashlib.sha256(name.encode()).digest())
    return {name: goals[name] for name in shuffled}, summary | {"sha256": digest.hexdigest()}


def _parsed(path: Path, model: type[Model], id_key: str) -> list[Model]:
    try:
        items = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None
    kind, parsed = id_key.partition("_")[0], []
    if not isinstance(items, list):
        raise ConfigError(f"{path} must hold a list of {kind}s.")
    for number, item in enumerate(items, 1):
        try:
            parsed.append(model.model_validate(item))
        except ValidationError as error:
            name = (isinstance(item, dict) and item.get(id_key)) or f"number {number}"
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "it"
            problem = "must be an object" if first["type"] == "model_type" else first["msg"]
            raise ConfigError(f"{path}, {kind} {name}: {where}: {problem}.") from None
    return parsed


def _goal(dialogue: _Dialogue, intents: dict[tuple[str, str], _Intent]) -> Goal:
    """The goal that the user's first intent in the dialogue describes."""
    frames = [
        ((frame.service, frame.state.active_intent), frame.actions)
        for turn in dialogue.turns
        for frame in turn.frames
        if turn.speaker == "USER" and frame.state and frame.state.active_intent.upper() != "NONE"
    ]
    if not frames:
        raise ValueError("no user turn has an active intent")
    if (first := frames[0][0]) not in intents:
        raise ValueError(f"{_SCHEMA} has no intent {first[1]} in a service {first[0]}")
    names = list(dict.fromkeys([*intents[first].required_slots, *intents[first].optional_slots]))
    if len(names) > SLOTS:
        raise ValueError(f"{first[1]} has {len(names)} slots, and the limit is {SLOTS}")
    turns = [acts for intent, acts in frames if intent == first]
    numbers = {name.lower(): number for number, name in enumerate(names)}
    numbers |= {name: number for number, name in enumerate(names)}  # the exact spelling wins

    def informed(acts: list[_Act]) -> frozenset[int]:
        slots = (act.slot for act in acts if act.act == "INFORM")
        found = (numbers.get(slot, numbers.get(slot.lower())) for slot in slots)
        return frozenset(number for number in found if number is not None)

    opening, *later = map(informed, turns)
    questions = min(sum(any(a.act == "REQUEST" for a in acts) for acts in turns), MOST_QUESTIONS)
    return Goal(
        len(names), len(set(intents[first].required_slots)), opening, tuple(later), questions
    )
