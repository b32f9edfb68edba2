"""A throw-away PostgreSQL server on loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from support.ports import free_port


def programs():
    """The folder with the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return Path(found).resolve().parent if found else None


@contextmanager
def server():
    """Yields its URL, which has a password and names no database."""
    owner = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    password, port = secrets.token_hex(8), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if owner:
            shutil.chown(folder, owner)
        options = {"cwd": folder, "user": owner, "stdout": subprocess.DEVNULL}
        initdb = "-D data -U tester -A scram-sha-256 --pwfile password -E UTF8 --no-sync"
        subprocess.run([programs() / "initdb", *initdb.split()], check=True, **options)
        listen = ["-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command = [programs() / "postgres", "-D", "data", "-F", *listen]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
            try:
                url = f"postgresql://tester:{password}@127.0.0.1:{port}"
                _await(url, process)
                yield url
            finally:
                process.send_signal(signal.SIGINT)  # SIGTERM would wait for clients to leave


def new_database(server_url):
    """The URL of an empty database, as SQLAlchemy takes it."""
    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url}/{name}".replace("postgresql", "postgresql+psycopg", 1)


def _await(url, process):
    while process.poll() is None:
        try:
            return psycopg.connect(f"{url}/postgres").close()
        except psycopg.OperationalError:
            time.sleep(0.1)
    raise RuntimeError(f"PostgreSQL exited with {process.returncode}")
