"""A program for `trainer=script`. Its first argument lists what it does, as in `log+fail`.

It frames TensorBoard's records itself, to start quickly and to be able to tear one.
"""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def framed(event):
    length = struct.pack("<Q", len(event))
    return length + checksum(length) + event + checksum(event)


def record(step, value, tag="ret"):
    """An event with one `simple_value`, for a step under 128."""
    scalar = bytes([10, len(tag)]) + tag.encode() + b"\x15" + struct.pack("<f", value)
    start = b"\x09" + struct.pack("<d", time.time()) + bytes([16, step])
    return framed(start + bytes([42, len(scalar) + 2, 10, len(scalar)]) + scalar)


def append(data, path="events.out.tfevents.1"):
    with Path(path).open("ab") as file:
        file.write(data)


def option(name, default):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default


def main(deeds):
    home = Path(os.environ["SCRIPT_HOME"])
    with (home / "calls").open("a") as calls:
        print(json.dumps({"words": sys.argv[2:], "cwd": str(Path.cwd())}), file=calls)
    attempt = len((home / "calls").read_text().splitlines())
    print("given", *sys.argv[2:], *(word.partition("=")[2] for word in sys.argv[2:]))
    if "log" in deeds:
        top = -((float(option("--x", 0.9)) - 0.3) ** 2)
        append(b"".join(record(step, top - 20 + step) for step in range(1, 21)))
    if "messy" in deeds:
        points = [(5, 1), (5, 1), (9, float("nan")), (9, 2), (3, attempt)]
        append(b"".join(record(*point) for point in points))
    if "policy" in deeds:
        shutil.copy(home / "source/policy.npz", "model.npz")
    if "hold" in deeds and not (home / "go").exists():
        heard = signal.SIG_IGN if "deaf" in deeds else lambda n, _: sys.exit(f"heard {n}")
        for number in (signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, heard)
        daemon = subprocess.Popen(["sleep", "300"], start_new_session=True)
        (home / "pids.partial").write_text(f"{os.getpid()} {daemon.pid}")
        (home / "pids.partial").rename(home / "pids")
        time.sleep(300)
    if "messy" in deeds:
        append(record(4, 7) + record(12, 3) + record(13, 99)[:-5])
    if "fail" in deeds:
        raise ValueError("the script broke")


if __name__ == "__main__":
    main(sys.argv[1].split("+"))
