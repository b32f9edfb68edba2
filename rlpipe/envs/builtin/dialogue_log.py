"""What a run in the conversation environment reports: its decisions, and what it trained on."""

from collections.abc import Sequence

from rlpipe.core.errors import ConfigError
from rlpipe.core.protocols import State
from rlpipe.core.trainer import Step


class DialogueLog:
    """Counts training's dialogue acts, and refuses to resume on other transcripts."""

    def __init__(self, acts: Sequence[str], transcripts: State | None) -> None:
        self._acts, self._transcripts = acts, transcripts
        self._digest = transcripts and transcripts["sha256"]
        self._decisions = dict.fromkeys(acts, 0)

    def record(self, step: Step) -> None:
        self._decisions[self._acts[int(step.action)]] += 1

    def report(self) -> State:
        source = {"transcripts": self._transcripts} if self._transcripts else {}
        return {"conversation_decisions": dict(self._decisions), **source}

    def state_dict(self) -> State:
        return {"decisions": dict(self._decisions), "sha256": self._digest}

    def load_state_dict(self, state: State) -> None:
        if state["sha256"] != self._digest:
            raise ConfigError(
                "env.kwargs.transcripts: the dialogues have changed since this run began. "
                "Put them back, or use another run.dir."
            )
        self._decisions = state["decisions"]
