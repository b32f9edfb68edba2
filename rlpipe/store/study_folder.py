"""The paths of a sweep's files. The lock, manifest and MLflow link work as in a run folder."""

from pathlib import Path

from rlpipe.store.run_folder import RunFolder

SWEEP_VERSION = 1


class StudyFolder(RunFolder):
    KEY, KIND = "dir", "sweep"

    def __init__(self, path: str | Path) -> None:
        super().__init__(path)
        self.manifest = self.path / "study.json"
        self.report = self.path / "sweep.json"
        self.sweep_file = self.path / "sweep.yaml"  # of a sweep that was given none
        self.optuna_journal = self.path / "optuna.log"
        self.best = self.path / "exp" / "best.yaml"
        self.plots = self.path / "plots"

    def trial(self, number: int) -> Path:
        return self.path / "trials" / f"{number:04d}"

    def trial_record(self, number: int) -> Path:
        """The file with a finished trial's learning curve, and its traceback if it has one."""
        return self.trial(number) / "trial.json"


def run_or_study(path: str | Path) -> RunFolder:
    study = StudyFolder(path)
    return study if study.manifest.exists() else RunFolder(path)
