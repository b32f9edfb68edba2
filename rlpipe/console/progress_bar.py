"""The progress bar. It reads the counters only when it redraws, so it slows no training step."""

from collections.abc import Iterable

from rich import progress as rich
from rich.console import RenderableType

from rlpipe.core.progress import RECENT_EPISODES, Budget, Progress
from rlpipe.core.text import return_text


class ProgressBar(rich.Progress):
    def __init__(self, progress: Progress, budget: Budget) -> None:
        self._progress = progress
        self._budget = budget
        self._first_step = progress.steps
        super().__init__(
            rich.BarColumn(bar_width=None),
            rich.TaskProgressColumn(),
            rich.TextColumn("{task.description}"),
            rich.TimeRemainingColumn(compact=True),
            rich.TextColumn("left"),
            refresh_per_second=4,
            transient=True,
            expand=True,
        )
        self.add_task("", total=1.0, completed=self._share_done())  # type: ignore[arg-type]

    def _share_done(self) -> float:
        budget, progress = self._budget, self._progress
        return max(
            progress.steps / budget.steps if budget.steps else 0.0,
            len(progress.returns) / budget.episodes if budget.episodes else 0.0,
        )

    def get_renderables(self) -> Iterable[RenderableType]:
        for task in self.tasks:
            steps, recent = self._progress.steps, self._progress.mean_return(RECENT_EPISODES)
            speed = (steps - self._first_step) / (task.elapsed or 1)
            shown = "-" if recent is None else return_text(recent)
            text = f"step {steps:,}  return {shown}  {speed:,.0f} steps/s"
            self.update(task.id, completed=self._share_done(), description=text)
        return super().get_renderables()
