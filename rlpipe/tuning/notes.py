"""What a reader must know before believing a sweep's outcome. A healthy sweep has no notes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from optuna.trial import FrozenTrial, TrialState

from rlpipe.tuning.confirmation import Confirmed, Scores


class Note(NamedTuple):
    code: str
    message: str


BY_TRAINING = Note(
    "training_scores",
    "Every score here is from training, by the script's own figures. No policy was tested: "
    "that needs trainer.policy_file.",
)
_UNSTEADY_RIVALS = Note(
    "unsteady_rivals",
    "The scoring seeds alone show a clear gain. But trials that can score as well as the winner "
    "did badly on some seeds, and so few may have missed that. Raise confirm.seeds to settle it.",
)


def of_tuning(trials: Sequence[FrozenTrial], best: FrozenTrial | None) -> Iterator[Note]:
    if failed := [trial for trial in trials if trial.state == TrialState.FAIL]:
        yield Note(
            "trials_failed",
            f"{len(failed)} of {len(trials)} trials failed, and so could not win. "
            f"The first, trial {failed[0].number}: {failed[0].user_attrs.get('error')}",
        )
    if best and (count := best.user_attrs.get("diverged")):
        yield Note(
            "diverged_in_tuning",
            f"Trial {best.number} diverged on {count} of its tuning seeds, given the worst score.",
        )
    if best and (count := best.user_attrs.get("unscored")):
        yield Note(
            "unscored_in_tuning",
            f"Trial {best.number} lacked the metric on {count} of its tuning seeds, given the "
            "worst score.",
        )


def of_confirmation(confirmed: Confirmed, sign: int) -> Iterator[Note]:
    for number, scores in confirmed.candidates.items():
        yield from _of_runs(f"Trial {number}", "choosing", scores, "may have decided the winner")
    for name, scores in (("The winner", confirmed.best), ("The baseline", confirmed.baseline)):
        yield from _of_runs(name, "scoring", scores, "no run earned")
    if confirmed.best.misses and not confirmed.best.crashed:
        yield Note("misses_requirement", f"Trial {confirmed.winner} {missed(confirmed.best)}.")
    if confirmed.gain(sign).lower <= 0 < confirmed._replace(rivals=[]).gain(sign).lower:
        yield _UNSTEADY_RIVALS


def missed(scores: Scores) -> str:
    """The requirements that a config misses, as the rest of a sentence."""
    counts = [f"{name} on {n} of {len(scores.seeds)} seeds" for name, n in scores.misses.items()]
    return f"misses gate.require for {', and for '.join(counts)}"


def _of_runs(name: str, stage: str, scores: Scores, caveat: str) -> Iterator[Note]:
    mishaps = {"crashed": scores.crashed, "diverged": scores.diverged, "unscored": scores.unscored}
    for mishap, seeds in mishaps.items():
        if seeds:
            cause = f" {scores.error}" if mishap == "crashed" else ""
            verb = "lacked the metric" if mishap == "unscored" else mishap
            yield Note(
                f"{mishap}_in_{stage}",
                f"{name} {verb} on {len(seeds)} of {len(scores.by_seed)} {stage} seeds, "
                f"given the worst score, which {caveat}.{cause}",
            )
