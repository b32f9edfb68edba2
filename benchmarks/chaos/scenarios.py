"""The commands whose writes are failed, and what comes before each."""

import json
import shlex
from typing import NamedTuple

from chaos.cases import CASES
from chaos.faults import Fault, Write


class Scenario(NamedTuple):
    command: str
    before: tuple[str, ...] = ()  # commands that run first
    first_try: Fault | None = None  # then the command itself, as far as this lets it
    first_command: str = ""  # if that first try is of another
    only: str = ""  # a pattern for the target or a caller of the writes that are to be failed
    each_place_once: bool = False  # if the same lines write many times, and a run is slow
    files: dict[str, str] = {}
    has_store: bool = True  # whether MLflow's database is there at the start, if it is tracked
    refusal: tuple[int, ...] = ()  # exit codes that a full disk may give, beside 1

    @property
    def is_tracked(self) -> bool:
        return any(
            _TRACKED in command for command in (*self.before, self.command, *self.files.values())
        )


_TRACKED = "tracking.enabled=true"
_COMMON = (
    *("train.log_frequency=0", "env.step_limit=12", "gate.episodes=3", "seed=1"),
    *("env.id=CartPole-v1", "tracking.enabled=false"),
)
# Three checkpoints, so that one is pruned, and evaluations between them.
_LEARNING = (
    *("train.steps=120", "checkpoint.every=40", "checkpoint.keep_best=1"),
    *("eval.every=50", "eval.episodes=2", "tracking.step_interval=20"),
)
_SOON = ("train.warmup_steps=30", "replay.capacity=35")
_COPY_A_RUN = "[cp,-r,'{here}/source/policy.npz','{here}/source/tensorboard','{out}']"
_TRAINERS = {
    "builtin": (*_LEARNING, *CASES["CartPole-v1/fused"], *_SOON),
    "sb3": (*_LEARNING, *CASES["sb3/DQN/1"]),
    "function": (*_LEARNING, *CASES["function/module"]),
    "script": (
        *("trainer=script", f"trainer.command={_COPY_A_RUN}", "trainer.return_tag=episode/return"),
        "trainer.policy_file='{out}/policy.npz'",
    ),
    "fixed": ("trainer=fixed", "trainer.target=source"),
}
_SWEPT = {  # for each trainer, a key and two of its values
    "builtin": ("agent.step_size", [0.001, 0.01]),
    "sb3": ("trainer.kwargs.learning_rate", [0.001, 0.01]),
    "function": ("env.step_limit", [12, 14]),
    "script": ("env.step_limit", [12, 14]),
    "fixed": ("env.step_limit", [12, 14]),
}


def _last_of_each(overrides: tuple[str, ...]) -> list[str]:
    return list({word.partition("=")[0]: word for word in (*_COMMON, *overrides)}.values())


def _train(*overrides: str, folder: str = "run") -> str:
    words = _last_of_each((*overrides, f"run.dir={folder}", f"run.name={folder}"))
    return shlex.join(["train", "--trust-code", *words])


_SOURCE = _train(*_TRAINERS["builtin"], "tracking.tensorboard=true", "seed=2", folder="source")
_AT_THE_LAST_SAVE = Fault(
    Write("rename", "run/checkpoints/.step-000000120.npz.partial", 1), "kill before"
)
_PUBLISH = (
    _TRACKED,
    "publish.model_name=model",
    "gate.baseline=models:/model@champion",
    "gate.margin=99",
)


def _sweep(trainer: str, *overrides: str) -> dict[str, str]:
    key, values = _SWEPT[trainer]
    study = {
        "base": _last_of_each((*_TRAINERS[trainer], *overrides)),
        "params": {key: {"choices": values}},
        **{"trials": 2, "seeds": 1, "rungs": 2, "confirm": {"top": 1, "seeds": 2}, "dir": "study"},
    }
    study["base"].remove("seed=1")
    return {"study.yaml": json.dumps(study)}


def _of_trainer(name: str, own: tuple[str, ...]) -> dict[str, Scenario]:
    source = (_SOURCE,) if name in ("script", "fixed") else ()
    champion = _train(*_TRAINERS["builtin"], *_PUBLISH, "seed=3", folder="champion")
    scenarios = {
        "train": Scenario(_train(*own), source),
        "track": Scenario(
            _train(*own, _TRACKED), source, only="^tracking/", each_place_once=name != "builtin"
        ),
        "publish": Scenario(
            _train(*own, *_PUBLISH),
            (*source, champion),
            only=" _publish$",
            each_place_once=name != "builtin",
        ),
        "sweep": Scenario(
            "sweep study.yaml --trust-code",
            source,
            only="" if name == "builtin" else "^tuning/jobs",  # the rest is the same for all
            each_place_once=True,
            files=_sweep(name),
        ),
    }
    if name != "script":  # which has no checkpoints
        scenarios["clean"] = Scenario("clean run --yes", (*source, _train(*own)))
    return {f"{what}/{name}": scenario for what, scenario in scenarios.items()}


_BUILTIN, _SCRIPT = _TRAINERS["builtin"], _TRAINERS["script"]
_SHOWN = ("tracking.tensorboard=true", "eval.video=true", "env.id=rlpipe/GridWorld-v0")
_PERSIST = (*_BUILTIN, "weights.persist=shared")
SCENARIOS = {
    **{k: x for name, own in _TRAINERS.items() for k, x in _of_trainer(name, own).items()},
    "resume": Scenario(_train(*_BUILTIN), first_try=_AT_THE_LAST_SAVE),
    "resume/script": Scenario(
        _train(*_SCRIPT, _TRACKED),
        (_SOURCE,),
        Fault(Write("rename", "run/.policy.npz.partial", 1), "kill after"),
    ),
    "resume/sweep": Scenario(
        "sweep study.yaml",
        first_try=Fault(Write("write", "study/optuna.log", 9), "torn"),
        files=_sweep("builtin"),
        only="^tuning/study",
    ),
    "extend": Scenario(
        _train(*_BUILTIN, *_SHOWN, _TRACKED, "train.steps=160"),
        (_train(*_BUILTIN, *_SHOWN, _TRACKED),),
    ),
    "track/sweep": Scenario(
        "sweep study.yaml",
        files=_sweep("builtin", _TRACKED),
        only="^tracking/",
        each_place_once=True,
    ),
    "track/new store": Scenario(
        _train(*_BUILTIN, _TRACKED),
        only=r"mlflow\.db",
        files={".mlflow.db.draft99": "of a killed job"},
        has_store=False,
    ),
    # With this URI, points go through MLflow's client, as they do to a server.
    "track/client": Scenario(
        _train(*_BUILTIN, _TRACKED, "tracking.uri=sqlite+pysqlite:///mlflow.db"),
        only=" _send_points$",
    ),
    "track/renamed": Scenario(
        _train(*_BUILTIN, _TRACKED, "train.steps=160").replace("run.name=run", "run.name=new"),
        (_train(*_BUILTIN, _TRACKED),),
        only=" link_run$",
    ),
    "track/view": Scenario(
        _train(*_BUILTIN, _TRACKED, "env.id=Taxi-v4", "+env.metrics.prob=mean"),
        only="^tracking/views",
    ),
    "sweep/no file": Scenario(
        shlex.join(["sweep", *_last_of_each(_BUILTIN), "trials=1", "confirm.top=0", "dir=study"]),
        only=r"sweep\.yaml",
    ),
    "extend/sweep": Scenario(
        "sweep study.yaml trials=3",
        ("sweep study.yaml",),
        files=_sweep("builtin", _TRACKED),
        only=" (_mark_winner|send_files)$",
        each_place_once=True,
    ),
    "sync/killed sweep": Scenario(
        "sync study",
        first_try=Fault(Write("write", "study/optuna.log", 9), "torn"),
        first_command="sweep study.yaml",
        files=_sweep("builtin", _TRACKED),
    ),
    "sync": Scenario(
        "sync run tracking.uri=sqlite:///mlflow.db",
        (_train(*_BUILTIN, _TRACKED, "tracking.uri=sqlite:///other.db"),),
    ),
    "weights/first": Scenario(_train(*_PERSIST)),
    "weights/next": Scenario(_train(*_PERSIST), (_train(*_PERSIST, "seed=2", folder="source"),)),
    "weights/init": Scenario(_train(*_BUILTIN, "weights.init=source"), (_SOURCE,)),
    "export/onnx": Scenario("export source --out policy.onnx", (_SOURCE,), refusal=(2,)),
    "export/sb3": Scenario(
        "export run --out model.zip --trust-code", (_train(*_TRAINERS["sb3"]),), refusal=(2,)
    ),
    "export/sb3 again": Scenario(
        "export run --out model.zip --trust-code",
        (_train(*_TRAINERS["sb3"]),),
        files={"model.vecnormalize.pkl": "an earlier model's"},
        refusal=(2,),
    ),
    "compare": Scenario(
        "compare source run --report report.html", (_SOURCE, _train(*_BUILTIN)), refusal=(2,)
    ),
    "init": Scenario("init project", refusal=(2,)),
    **{
        f"case/{name}": Scenario(_train(*_LEARNING, *own))
        for name, own in CASES.items()
        if not name.endswith("/1")  # Stable-Baselines3's write the same files with two environments
    },
}
