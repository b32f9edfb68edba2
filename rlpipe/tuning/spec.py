"""The schema of a sweep file, and a reader whose errors name the line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from rlpipe.config.limits import check_path
from rlpipe.config.overrides import key_of, respell_key
from rlpipe.config.schema import DEFAULTS
from rlpipe.config.user_files import first_comment, read_plain, read_value, resolve
from rlpipe.core.errors import ConfigError, suggest
from rlpipe.core.fields import AnyCase, Count, Positive, PositiveCount, Repeats, Section
from rlpipe.core.secrets import scrub
from rlpipe.core.text import snake_case
from rlpipe.core.trees import is_under
from rlpipe.tuning.space import Parameter

PACKAGED = Path(str(files("rlpipe.sweeps")))
SEEDS_PER_SET = 1000
_USUAL_TRIALS = 40  # without `max_seconds`
_MOST_SEEDS_IN_A_RACE = 8  # by default
_TEXT_KEYS = ("dir", "config_dir", "storage", "cluster")
_NullIsNone = BeforeValidator(lambda value: "none" if value is None else value)


class Confirm(Section):
    top: Count = 3
    seeds: Annotated[Count, Field(le=SEEDS_PER_SET)] = 10

    @property
    def enabled(self) -> bool:
        return bool(self.top and self.seeds)


class Spec(Section):
    base: list[str] = []
    params: Annotated[dict[str, Parameter], Field(min_length=1)]
    tasks: Annotated[list[list[str]], Field(max_length=100)] = []
    trials: Repeats | None = None
    max_seconds: Positive | None = None
    racing: bool = True
    lean_eval: bool = False
    seeds: Annotated[PositiveCount, Field(le=SEEDS_PER_SET)] = 3
    rungs: Annotated[PositiveCount, Field(le=100)] = 4
    objective: Annotated[
        Literal["return", "area", "steps_to_threshold", "seconds_to_threshold"], AnyCase
    ] = "return"
    sampler: Annotated[Literal["auto", "tpe", "gp", "random"], AnyCase] = "auto"
    pruner: Annotated[Literal["median", "hyperband", "none"], AnyCase, _NullIsNone] = "none"
    confirm: Confirm = Field(default_factory=Confirm)
    seed: Count = 0
    workers: Annotated[PositiveCount, Field(le=4096)] | None = None
    dir: Annotated[str, AfterValidator(check_path)] | None = None
    config_dir: str | None = None
    storage: str | None = None
    cluster: str | None = None

    @property
    def trial_limit(self) -> float:
        return self.trials or (math.inf if self.max_seconds else _USUAL_TRIALS)

    def seed_set(self, purpose: Literal["tune", "choose", "score"]) -> list[int]:
        """The seeds for one stage. They overlap no other stage's, nor another sweep seed's."""
        block = 3 * self.seed + 1 + ("tune", "choose", "score").index(purpose)
        count = self.seeds if purpose == "tune" else self.confirm.seeds
        return [block * SEEDS_PER_SET + index for index in range(count)]


@dataclass(frozen=True)
class SweepFile:
    path: Path
    name: str
    is_standard: bool  # there is no file, and the space is the agent's own
    spec: Spec
    lines: dict[str, int]  # the line number of each dotted key whose value comes from the file
    given: frozenset[str]  # the keys that are the user's, and not a packaged file's or defaults
    typed_base: list[str]  # likewise, the lines of `base`

    def error_at(self, key: str, problem: object) -> ConfigError:
        """An error, for the caller to raise, that names the file, line and key."""
        return _error_at(self.path, self.lines, key, problem)


def load(name: str, overrides: Sequence[str]) -> SweepFile:
    path = _find(name)
    text, values = read_plain(path)
    lines = _line_numbers(yaml.compose(text))
    if isinstance(params := values.get("params"), dict):
        values["params"] = {_parameter_name(key): value for key, value in params.items()}
        if len(values["params"]) < len(params):
            raise _error_at(path, lines, "params", "a key is there twice, in two spellings.")
    return from_values(path, values, overrides, lines=lines)


def from_values(
    path: Path,
    values: dict[str, Any],
    overrides: Sequence[str],
    name: str | None = None,
    lines: dict[str, int] | None = None,
) -> SweepFile:
    """Checks a file's values, with `overrides` on top. A standard space has no `lines`."""
    is_packaged = lines is None or path.resolve().parent == PACKAGED.resolve()
    is_standard, lines = lines is None, lines or {}
    given = set() if is_packaged else {key for key in lines if key != "confirm"}
    for override in overrides:
        given.add(key := _apply_override(values, override))
        lines = {known: line for known, line in lines.items() if not is_under(known, key)}
    for key in filter(lambda key: isinstance(values.get(key), str), _TEXT_KEYS):
        try:
            values[key] = resolve(values[key])
        except ConfigError as error:
            raise _error_at(path, lines, key, error) from None
    try:
        spec = Spec.model_validate(values)
    except ValidationError as error:
        # A misspelt key is also reported as a missing one, which says less.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        location = [str(part) for part in first["loc"][:3]]  # later parts name a union's member
        problem = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if first["type"] == "extra_forbidden":
            models: dict[int, type[Section]] = {1: Spec, 2: Confirm}
            model = models.get(len(location), Parameter)
            problem = f"no such key. {suggest(location[-1], model.model_fields)}"
            if model is Spec and location[0] in DEFAULTS:
                problem = "what is for train goes in the list `base`, as key=value"
            elif (
                model is Parameter and isinstance(first["input"], dict) and location[1] in DEFAULTS
            ):
                problem = f"write it on one line, as `{'.'.join(location[1:])}:`"
        elif first["type"] == "missing":
            problem = "it is missing"
        elif first["type"] == "literal_error":
            problem += f", and not {first['input']!a}"
            if location == ["objective"]:
                problem += ". For a task metric, put eval.metric=NAME in the base"
        elif location[0] == "tasks" and first["type"] != "too_long":
            location, problem = ["tasks"], "must be lists of overrides: [[env.id=A], [env.id=B]]"
        elif first["type"] == "model_type":
            problem = "must be a mapping, such as " + (
                "{top: 3, seeds: 10}" if location == ["confirm"] else "{choices: [a, b]}"
            )
        raise _error_at(path, lines, ".".join(location), problem) from None
    spec = _with_dependent_defaults(spec)
    typed = [line for line in spec.base if line in overrides or not is_packaged]
    file = SweepFile(path, name or path.stem, is_standard, spec, lines, frozenset(given), typed)
    if spec.confirm.enabled and spec.confirm.seeds < 2:
        raise file.error_at("confirm.seeds", "must be at least 2 for an interval, or 0 for none")
    return file


def _with_dependent_defaults(spec: Spec) -> Spec:
    defaults = {
        "racing": spec.seeds > 1,
        "seeds": _MOST_SEEDS_IN_A_RACE if spec.racing else spec.seeds,
        "pruner": "median" if "rungs" in spec.model_fields_set else "none",
    }
    unset = defaults.keys() - spec.model_fields_set
    return spec.model_copy(update={key: defaults[key] for key in unset})


def catalogue() -> list[tuple[str, str]]:
    return [(f"sweep {path.stem}", first_comment(path)) for path in sorted(PACKAGED.glob("*.yaml"))]


def _find(name: str) -> Path:
    path = Path(name).expanduser()
    candidates = [path, Path(f"{path}.yaml")]  # the user's file wins over a packaged one
    if path.parent in (Path(), Path("sweeps")):
        candidates += [PACKAGED / candidate.name for candidate in candidates]
    if found := next(filter(Path.is_file, candidates), None):
        return found
    shipped = ", ".join(sorted(file.stem for file in PACKAGED.glob("*.yaml")))
    raise ConfigError(f"There is no sweep file {name}. Those that come with rlpipe: {shipped}.")


def _apply_override(values: dict[str, Any], override: str) -> str:
    """Sets one `key=value`, and returns the key. An override for `train` joins the base."""
    key, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"Cannot read {scrub(override)}. An override is key=value.")
    key = key.lstrip("+")
    head = snake_case(key.partition(".")[0])
    if head not in Spec.model_fields and head in (*DEFAULTS, "exp"):
        base = values.get("base") or []
        if isinstance(base, list):
            others = [line for line in base if key_of(str(line)) != key_of(key)]
            values["base"] = [*others, override]
        return "base"
    *parents, leaf = [head, *key.split(".")[1:]]
    if head == "params" and parents:  # a parameter's name has dots of its own
        name = respell_key(key.removeprefix("params."))
        owner, swept = name.rpartition(".")[0], values.get("params")
        is_misspelt = isinstance(swept, dict) and owner in swept and name not in swept
        if owner and (leaf in Parameter.model_fields or (is_misspelt and "{" not in text)):
            parents = ["params", owner]
        else:
            parents, leaf = ["params"], name
    node = values
    for parent in parents:
        if not isinstance(node.get(parent), dict):
            node[parent] = {}
        node = node[parent]
    if parents != ["params"] or text != "null":
        node[leaf] = text if head in _TEXT_KEYS and text != "null" else read_value(key, text)
    elif node.pop(leaf, None) is None:  # it takes a parameter out of the search
        raise ConfigError(f"{key}: {leaf} is not swept. {suggest(leaf, node)}")
    return ".".join([*parents, leaf])


def _parameter_name(key: object) -> str:
    return respell_key(str(key).lstrip("+"))  # a new kwarg has a + on the command line


def _line_numbers(node: yaml.Node | None, prefix: str = "") -> dict[str, int]:
    found: dict[str, int] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        name = prefix + (_parameter_name(key.value) if prefix == "params." else str(key.value))
        found |= {name: key.start_mark.line + 1, **_line_numbers(value, f"{name}.")}
    return found


def _error_at(path: Path, lines: dict[str, int], key: str, problem: object) -> ConfigError:
    enclosing = [
        known for known in lines if is_under(key, known) and (known == key or "." in known)
    ]
    place = f"{path}, line {lines[max(enclosing, key=len)]}" if enclosing else str(path)
    text = str(problem)
    return ConfigError(f"{place}: {key}: {text}{'' if text.endswith(('.', '?')) else '.'}")
