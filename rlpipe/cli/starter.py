"""`rlpipe init`: copies the project in `rlpipe/starter` to a new folder."""

import shlex
import sys
from pathlib import Path

from rlpipe.core.errors import ConfigError

_TEMPLATE = Path(__file__).parents[1] / "starter"
_OPTIONAL = ("README.md", ".gitignore")  # a folder's own are kept


def create(folder: Path) -> str:
    """Writes the project, and returns what to tell the user. No file is ever replaced."""
    files = {
        folder / str(path.relative_to(_TEMPLATE)).replace("gitignore", ".gitignore"): path
        for path in sorted(_TEMPLATE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    files = {new: old for new, old in files.items() if not (new.name in _OPTIONAL and new.exists())}
    if taken := [str(path) for path in files if path.exists() or path.is_symlink()]:
        raise ConfigError(f"init would replace {', '.join(taken)}. Choose another folder.")
    try:
        for path, template in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            text = template.read_text(encoding="utf-8")
            # By its full path, since cron has no virtual environment on its PATH.
            path.write_text(text.replace("@PYTHON@", shlex.quote(sys.executable)), encoding="utf-8")
            if path.suffix == ".sh":
                path.chmod(0o755)
    except OSError as error:
        raise ConfigError(f"Cannot write {error.filename}: {error.strerror}.") from None
    names = ", ".join(str(path.relative_to(folder)) for path in files)
    return (
        f"Wrote {names}.\nNext:\n  cd {shlex.quote(str(folder))}\n"
        "  rlpipe train --config-dir conf +exp=shop run.dir=runs/first"
    )
