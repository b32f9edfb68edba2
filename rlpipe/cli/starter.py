"""`rlpipe init`: copies the project in `rlpipe/starter` to a new folder."""

import shlex
import sys
from pathlib import Path

from rlpipe.core.disk import write_text
from rlpipe.core.errors import ConfigError

_TEMPLATE = Path(__file__).parents[1] / "starter"
_OPTIONAL = ("README.md", ".gitignore")  # a folder's own are kept


def create(folder: Path) -> str:
    """Writes the project, and returns what to tell the user. It replaces none of their files."""
    files = {
        folder / str(path.relative_to(_TEMPLATE)).replace("gitignore", ".gitignore"): path
        for path in sorted(_TEMPLATE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    files = {new: old for new, old in files.items() if not (new.name in _OPTIONAL and new.exists())}
    # By its full path, since cron has no virtual environment on its PATH.
    python = shlex.quote(sys.executable)
    texts = {new: old.read_text("utf-8").replace("@PYTHON@", python) for new, old in files.items()}
    if taken := [str(path) for path, text in texts.items() if _has_other_content(path, text)]:
        raise ConfigError(f"init would replace {', '.join(taken)}. Choose another folder.")
    try:
        for path, text in texts.items():
            write_text(path, text, is_executable=path.suffix == ".sh")
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None
    names = ", ".join(str(path.relative_to(folder)) for path in files)
    return (
        f"Wrote {names}.\nNext:\n  cd {shlex.quote(str(folder))}\n"
        "  rlpipe train --config-dir conf +exp=shop run.dir=runs/first"
    )


def _has_other_content(path: Path, text: str) -> bool:
    """Whether something else is there. The same text is from an `init` that was cut short."""
    if path.is_symlink() or path.is_dir():
        return True
    return path.exists() and path.read_bytes() != text.encode()
