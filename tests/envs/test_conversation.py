import json
from pathlib import Path

import pytest

from rlpipe.envs.builtin import transcripts
from rlpipe.envs.builtin.conversation import ANSWER, CLOSE, CONFIRM, Conversation
from rlpipe.envs.builtin.goals import Goal
from support.commands import refusal
from support.training import outcome, signal_at, tiny, train

INTENT = {
    "name": "Book",
    "required_slots": ["day", "town", "hour"],
    "optional_slots": {"seats": "2", "view": "any"},
}
RUN = ("env.id=rlpipe/Conversation-v0", "+env.kwargs.transcripts=talks", "gate.episodes=100")


def turn(*acts, speaker="USER"):
    actions = [dict(zip(("act", "slot"), act.split(), strict=False)) for act in acts]
    return {
        "speaker": speaker,
        "frames": [{"service": "Cafe", "actions": actions, "state": {"active_intent": "Book"}}],
    }


def dialogue(number):
    turns = [turn("INFORM day"), turn("REQUEST town", speaker="SYSTEM")]
    turns += [turn("INFORM town", "INFORM hour"), turn("INFORM seats")]
    return {
        "dialogue_id": f"d{number}",
        "turns": turns + [turn("REQUEST price")] * (number % 5 + 1),
    }


def write(dialogues, encoding="utf-8", name="dialogues_001.json"):
    Path("talks").mkdir(exist_ok=True)
    Path("talks/schema.json").write_text(
        json.dumps([{"service_name": "Cafe", "intents": [INTENT]}])
    )
    text = dialogues if isinstance(dialogues, str) else json.dumps(dialogues, indent=1)
    Path("talks", name).write_text(text, encoding, newline=None if encoding == "utf-8" else "\r\n")


def test_a_slot_may_have_another_letter_case():
    write(json.dumps([dialogue(0)]).replace('"day"', '"Day"'))
    assert transcripts.read("talks")[0]["d0"] == Goal(5, 3, {0}, ({1, 2}, {3}, set()), 1)


def test_a_goal_is_read_from_what_the_user_said():
    write([dialogue(0)])
    goals, summary = transcripts.read("talks")
    assert goals["d0"] == Goal(5, 3, {0}, ({1, 2}, {3}, set()), 1)
    assert (summary["source"], summary["dialogues"], summary["turns"]) == ("talks", 1, 5)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    write([dialogue(0)])
    clean = transcripts.read("talks")
    write([dialogue(0)], encoding)
    assert transcripts.read("talks") == clean


@pytest.mark.parametrize(
    ("actions", "total", "completed"),
    [
        ([1, 3, CONFIRM, CONFIRM, ANSWER, CLOSE], 1.3 - 0.06, True),
        ([2, CONFIRM, CONFIRM, ANSWER, CLOSE], 1.3 - 0.05, True),  # the first is corrected
        ([1, 3, ANSWER, CLOSE], 1 - 0.04, True),
        ([1, 3, CONFIRM, CLOSE], 0.3 - 0.04, False),
        ([CONFIRM, ANSWER, CLOSE], -0.03, False),
        ([11] * 20, -0.2, False),
    ],
)
def test_what_a_dialogue_pays(actions, total, completed):
    write([dialogue(5 * n) for n in range(4)])
    env = Conversation("talks", folds=2)
    env.reset(seed=0)
    _, rewards, closed, cut, infos = zip(*map(env.step, actions), strict=True)
    assert (sum(rewards), infos[-1]["completed"]) == (pytest.approx(total), completed)
    assert [a or b for a, b in zip(closed, cut, strict=True)].index(True) == len(actions) - 1


def test_the_gate_plays_each_held_out_dialogue_once_and_nothing_else_does(monkeypatch):
    write([dialogue(n) for n in range(15)])
    played, reset = [], Conversation.reset

    def recording(self, *, seed=None, options=None):
        outcome = reset(self, seed=seed, options=options)
        played.append([n for n, goal in enumerate(self._held_out) if goal is self._goal])
        return outcome

    monkeypatch.setattr(Conversation, "reset", recording)
    result = train(*RUN)
    assert (result.gate.episodes, played[-3:], any(played[:-3])) == (3, [[0], [1], [2]], False)
    assert sum(result.conversation_decisions.values()) == 60
    assert result.transcripts["dialogues"] == 15


def test_it_resumes_exactly_but_not_on_other_dialogues():
    write([dialogue(n) for n in range(15)])
    train(*RUN, "run.dir=run", callbacks=[signal_at(33)])
    write([dialogue(n) for n in range(16)])
    assert "dialogues have changed" in refusal("train", *tiny(*RUN, "run.dir=run"))
    write([dialogue(n) for n in range(15)])
    assert outcome(train(*RUN, "run.dir=run")) == outcome(train(*RUN))


def test_no_gate_plays_what_its_policy_was_trained_on():
    write([dialogue(n) for n in range(15)])
    train(*RUN, "run.dir=run")
    stages = ("+extensions=[curriculum]", "extensions.curriculum.stages=[{fold:1},{fold:0}]")
    for options in (
        ["+eval.env.kwargs.fold=1"],
        ["+env.kwargs.fold=1", "gate.baseline=run"],
        stages,
    ):
        assert "was trained on 3 of the gate's episodes" in refusal("train", *tiny(*RUN, *options))
    write([dialogue(n) for n in range(40)])
    assert "was trained on" in refusal("eval", "run")
    assert "was trained on" in refusal("train", *tiny(*RUN, "run.dir=run", "gate.min_return=0"))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([{"dialogue_id": "x7"}], "bad.json, dialogue x7: turns"),
        (
            [{"dialogue_id": "x7", "turns": [{"speaker": "BOT", "frames": []}]}],
            "dialogue x7: turns.0.speaker",
        ),
        ([{"dialogue_id": "x7", "turns": []}], "bad.json, dialogue x7: no user turn"),
        (
            json.dumps([dialogue(99)]).replace("Book", "Fly"),
            "dialogue d99: schema.json has no intent Fly",
        ),
        ([dialogue(3)], "dialogue d3: an earlier dialogue has this id"),
        ([3], "bad.json, dialogue number 1"),
        ("{}", "bad.json must hold a list"),
        ("[{", "bad.json is not valid JSON"),
    ],
)
def test_a_malformed_transcript_is_named(bad, message):
    write([dialogue(n) for n in range(15)])
    write(bad, name="bad.json")
    assert message in refusal("train", *tiny(*RUN))
