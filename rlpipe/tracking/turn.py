"""Lets one job at a time move a model's aliases, on a registry that has no locks of its own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from mlflow import MlflowClient

_FLAG = "rlpipe.promoting"  # "true" on a version whose job has its turn, or is next
PATIENCE_SECONDS = 30.0  # after which a job whose flag is still up is taken for dead
_POLL_SECONDS = 0.2


class Turn:
    """A lock among the jobs that promote versions of one model.

    A job raises its flag, and has its turn once it sees no other. If two see each other's, the
    later version lowers its own. This is Burns and Lynch's one-bit algorithm (1993).
    """

    def __init__(self, client: MlflowClient, name: str, version: int) -> None:
        self._client, self._name, self._version = client, name, version

    @contextmanager
    def taken(self) -> Iterator[None]:
        try:
            self._wait()
            yield
        finally:
            self.give_up()

    def give_up(self) -> None:
        self._set_flag(self._version, False)

    def is_mine(self) -> bool:
        """Whether this job has the turn. It loses that if another takes it for dead."""
        return self._flagged() == {self._version}

    def _wait(self) -> None:
        first_seen: dict[int, float] = {}
        while True:
            others = self._flagged() - {self._version}
            is_next = all(self._version < other for other in others)
            self._set_flag(self._version, is_next)
            if is_next and not others and self.is_mine():
                return
            first_seen = {own: first_seen.get(own, time.monotonic()) for own in others}
            for other, since in first_seen.items():
                if time.monotonic() > since + PATIENCE_SECONDS:
                    self._set_flag(other, False)
            time.sleep(_POLL_SECONDS)

    def _flagged(self) -> set[int]:
        # A model's name is the user's text, so it stays out of the query.
        found = self._client.search_model_versions(f"tags.`{_FLAG}` = 'true'")
        return {int(model.version) for model in found if model.name == self._name}

    def _set_flag(self, version: int, is_up: bool) -> None:
        # Lowering it does not delete the tag, which a user who may only edit is not allowed.
        self._client.set_model_version_tag(self._name, str(version), _FLAG, str(is_up).lower())
