"""`rlpipe clean`: goes through the runs under a folder, and says what it frees and skips."""

import shlex
from pathlib import Path

from rlpipe.console.output import say
from rlpipe.core.errors import Exit
from rlpipe.core.text import counted, format_bytes, printable
from rlpipe.store.cleaning import Skipped, clean, spare_bytes
from rlpipe.store.finding import find_folders

_CONSEQUENCE = (
    "Results, metrics and policies stay. A cleaned run cannot be extended or trained further,\n"
    "but a new run can begin from its weights, with weights.init=RUN."
)


def clean_all(root: Path, delete: bool) -> int:
    sizes, skipped, code = list[int](), list[str](), Exit.OK
    for found in find_folders(root):
        try:
            size = spare_bytes(found, root)
            if size and delete:
                size = clean(found.folder)
        except Skipped as reason:
            skipped.append(f"{found.path}: {reason}")
        except OSError as error:
            skipped.append(f"{found.path}: {error}")
            code = Exit.CRASHED
        else:
            if size:
                sizes.append(size)
                say(printable(f"{format_bytes(size):>9}  {found.path}"))
    if skipped:
        say("\n".join(["Skipped:", *(f"  {printable(line)}" for line in skipped)]))
    amount = f"{format_bytes(sum(sizes))} of checkpoints and replay buffers"
    runs, where = counted(len(sizes), "finished run"), printable(shlex.quote(str(root)))
    if not sizes:
        say(f"Nothing to free in {where}.")
    elif delete:
        say(f"Freed {amount} in {runs}.\n{_CONSEQUENCE}")
    else:
        say(f"{runs} can give up {amount}.\n{_CONSEQUENCE}")
        say(f"Nothing was deleted. To free it: python -m rlpipe clean {where} --yes")
    return code
