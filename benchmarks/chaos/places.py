"""Finds the calls in rlpipe's source that write, to show which of them no fault has reached."""

import ast
import re
from collections.abc import Collection
from pathlib import Path

import rlpipe

_PACKAGE = Path(rlpipe.__file__).parent
_WRITES = re.compile(
    r"atomic_write|write_(text|json|archive|policy|manifest|result)|open_log|cut|flush_to_disk"
    r"|rename|delete|delete_folder|insert_points"
)
_CHANGES_MLFLOW = re.compile(
    r".*(client|artifacts(\(.*\))?|stored)\.(create|set|log|update|delete)_\w+"
)


def unreached(callers: Collection[str]) -> tuple[int, list[str]]:
    """How many such calls there are, and each that is none of the `callers`."""
    lines = {caller.partition(" ")[0] for caller in callers}
    count, missed = 0, []
    for path in sorted(_PACKAGE.rglob("*.py")):
        name = path.relative_to(_PACKAGE)
        if name.parts[0] == "algorithms":  # they write nothing, and have a `cut` of their own
            continue
        for call in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(call, ast.Call) and _is_a_write(called := ast.unparse(call.func)):
                count += 1
                if not any(f"{name}:{n}" in lines for n in range(call.lineno, call.end_lineno + 1)):
                    missed.append(f"{name}:{call.lineno} {called}")
    return count, missed


def _is_a_write(called: str) -> bool:
    if called == "np.delete":
        return False
    return bool(_WRITES.fullmatch(called.rpartition(".")[2]) or _CHANGES_MLFLOW.fullmatch(called))
