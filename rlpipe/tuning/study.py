"""The Optuna study: its storage and pruner."""

from pathlib import Path

import optuna
from optuna import Study
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from rlpipe.core.disk import cut
from rlpipe.core.errors import ConfigError, install_extra
from rlpipe.core.secrets import scrub
from rlpipe.store.study_folder import StudyFolder
from rlpipe.tuning.plan import Plan
from rlpipe.tuning.spec import Spec


class _NoLock:
    """A journal lock that does nothing, since the folder's lock already ensures one writer.

    Optuna's own lock would outlive a kill by 30 s.
    """

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def storage_name(plan: Plan, folder: StudyFolder) -> str:
    """The database's URL without credentials, or else the journal's path."""
    return scrub(plan.spec.storage or str(folder.optuna_journal))


def open_database(url: str) -> BaseStorage:
    try:
        return RDBStorage(url, engine_kwargs={"pool_pre_ping": True})
    except ImportError as error:
        extra = f" {install_extra('postgres')}" if url.startswith("postgres") else ""
        cause = str(error.__cause__ or error)
        raise ConfigError(f"storage: no driver for {scrub(url)}: {cause}.{extra}") from None
    except Exception as error:  # SQLAlchemy and each driver have errors of their own
        cause = str(error.__cause__ or error).splitlines()[0]
        raise ConfigError(f"storage: cannot open {scrub(url)}: {cause}") from None


def open_journal(path: Path) -> BaseStorage:
    if path.exists():  # a kill can tear the last line, and Optuna would append to it
        cut(path, path.read_bytes().rfind(b"\n") + 1)
    return JournalStorage(JournalFileBackend(str(path), _NoLock()))  # type: ignore[arg-type]


def open_study(plan: Plan, storage: BaseStorage, name: str) -> Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study(
        storage=storage,
        study_name=name,
        direction="maximize" if plan.objective.sign > 0 else "minimize",
        pruner=_pruner(plan.spec),
        load_if_exists=True,
    )


def _pruner(spec: Spec) -> optuna.pruners.BasePruner:
    if spec.pruner == "hyperband":
        return optuna.pruners.HyperbandPruner(1, spec.rungs, reduction_factor=2)
    return optuna.pruners.MedianPruner() if spec.pruner == "median" else optuna.pruners.NopPruner()
