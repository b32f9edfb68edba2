import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from support.commands import call, files, refusal, shown
from support.tracking import new_store, runs, tracked
from support.training import tiny

SECRET = "swordfish-0451"

GIVEN = (
    "+run.tags.from_environment=${oc.env:RLPIPE_SECRET}",
    "+run.tags.second_hand=copy-of-${run.tags.from_environment}",
    f"+run.tags.source=postgresql://me:{SECRET}-in-uri@127.0.0.1/db",
    f"+run.tags.link=https://127.0.0.1/data?token={SECRET}-in-query",
    f"+run.tags.api_key={SECRET}-by-name",
)
KEYED = """
import gymnasium
from support.envs import Walk

def make(api_key, crash=False):
    if crash or not api_key.startswith("swordfish"):
        raise RuntimeError(f"refused {api_key}")
    return Walk()

gymnasium.register("Keyed-v0", make, max_episode_steps=12)
"""


@pytest.fixture(autouse=True)
def secret(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("RLPIPE_SECRET", SECRET)
    folder = tmp_path_factory.mktemp("modules")
    Path(folder, "keyed.py").write_text(KEYED)
    monkeypatch.syspath_prepend(folder)


def leaks(*outputs):
    stored = [path for path, content in files().items() if content and SECRET.encode() in content]
    return stored + [text for text in outputs if SECRET in text]


@pytest.mark.slow
def test_secrets_reach_no_file_param_artifact_or_output():
    store = new_store()
    code, out, err = call("train", *tracked(*GIVEN))
    assert code == 0
    (run,) = runs(store)
    assert run.data.params["run.tags.from_environment"] == "${oc.env:RLPIPE_SECRET}"
    assert run.data.params["run.tags.source"] == "postgresql://me:***@127.0.0.1/db"
    assert not leaks(out, err, str(shown(*GIVEN)))


@pytest.mark.parametrize(
    "override",
    [
        "seed=${oc.env:RLPIPE_SECRET}",
        "agent.gradient_clip=${oc.env:RLPIPE_SECRET}",
        f"tracking.url=http://me:{SECRET}@127.0.0.1",
        f"+env.kwargs.uri=http://me:{SECRET}@127.0.0.1/(",
    ],
)
def test_a_refusal_quotes_no_secret(override):
    assert not leaks(refusal("train", override))


def test_a_traceback_quotes_no_secret():
    given = ("+env.kwargs.api_key=${oc.env:RLPIPE_SECRET}", "+env.kwargs.crash=true")
    code, out, err = call("train", *tiny("env.id=keyed:Keyed-v0", *given))
    assert code == 1
    assert "refused ***" in err
    assert not leaks(out, err)


@pytest.mark.parametrize("verb", ["resume", "eval"])
def test_a_stored_run_reads_the_environment_again(verb):
    given = "+env.kwargs.api_key=${oc.env:RLPIPE_SECRET}"
    assert call("train", *tiny("env.id=keyed:Keyed-v0", given, "run.dir=run")).code == 0
    assert call(verb, "run", "--trust-code").code == 0
    assert not leaks()


@pytest.mark.parametrize("verb", ["resume", "eval"])
def test_a_stored_run_asks_for_a_typed_credential_again(verb):
    given = f"+env.kwargs.api_key={SECRET}"
    assert call("train", *tiny("env.id=keyed:Keyed-v0", given, "run.dir=run")).code == 0
    assert "env.kwargs.api_key holds a credential" in refusal(verb, "run", "--trust-code")
    assert call(verb, "run", "--trust-code", given).code == 0
    assert not leaks()


@pytest.mark.slow
def test_a_tracking_password_reaches_only_the_server():
    logins = []

    class Refuse(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(base64.b64decode(self.headers["Authorization"].split()[1]).decode())
            self.send_error(403)

    with HTTPServer(("127.0.0.1", 0), Refuse) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://me:{SECRET}@127.0.0.1:{server.server_port}"
        code, out, err = call("train", *tracked(f"tracking.uri={uri}"))
        server.shutdown()
    assert (code, set(logins)) == (0, {f"me:{SECRET}"})
    assert "not fully synced" in err
    assert not leaks(out, err)


def test_a_password_of_digits_is_hidden_and_a_small_index_is_not():
    given = shown("+env.kwargs={password:4711,api_token:20250101,pad_token:0,secret:true}")
    hidden = {"password": "***", "api_token": "***"}
    assert given["env"]["kwargs"] == {**hidden, "pad_token": 0, "secret": True}
