"""Decides where a built-in agent runs, and on how many threads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

from rlpipe.algorithms.registry import has_backend
from rlpipe.config.schema import Config
from rlpipe.core.errors import ConfigError
from rlpipe.core.machine import usable_cores


def choose_backend(config: Config, has_encoder: bool) -> tuple[str, str, str]:
    """The backend, the device, and the reason for that backend."""
    options = config.agent
    device = "cpu" if options.workers > 1 else config.device
    if device == "cuda" and config.backend == "fused":
        raise ConfigError("backend=fused runs on a CPU only. Use backend=torch with device=cuda.")
    if device == "cuda":
        torch_device(device)
    needs_torch = {
        f"agent={options.name}": not has_backend(options.LEARNERS, "fused"),
        **dict.fromkeys(options.needs_torch(), True),
        "agent._target_": options.plug_in,
        "extensions.contrastive": config.extensions.contrastive.enabled,
        "replay._target_": config.replay.plug_in,  # kernels do not check what they are given
        "agent.network" if options.network != "auto" else "the CNN for images": has_encoder,
    }
    torch_only = [name for name, is_on in needs_torch.items() if is_on]
    if torch_only and config.backend == "fused":
        raise ConfigError(f"backend=fused lacks {' and '.join(torch_only)}. Use backend=auto.")
    if torch_only or config.backend == "torch":
        reason = f"{torch_only[0]} needs it" if torch_only else "backend=torch was asked for"
        return "torch", torch_device(device), reason
    if device == "cuda":
        return "torch", "cuda", "device=cuda needs it"
    if config.backend == "fused":
        return "fused", "cpu", "backend=fused was asked for"
    return "fused", "cpu", f"it covers {options.name} with MLPs on a CPU"


def torch_device(asked: str) -> str:
    """`cpu` or `cuda`, for the config's `device`."""
    import torch

    if asked != "cpu" and torch.cuda.is_available():
        return "cuda"
    if asked == "cuda":
        raise ConfigError("device=cuda: torch finds no GPU here. Use device=cpu.")
    return "cpu"


@contextmanager
def thread_limit(backend: str, threads: int) -> Iterator[None]:
    """Holds BLAS to that many threads, and gives as many to the backend."""
    with ExitStack() as undo:
        if backend == "torch":
            import torch

            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        elif backend == "fused" and threads > 1:
            from rlpipe.kernels import team  # imports Numba

            undo.enter_context(team.threads(min(threads, usable_cores())))
        undo.enter_context(threadpool_limits(threads))
        yield
