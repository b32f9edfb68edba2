import pytest

from rlpipe.core.secrets import scrub


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("postgresql://me:a/b@db/x", "postgresql://me:***@db/x"),
        ("http://me:a@b@host:80/x", "http://me:***@host:80/x"),
        ("http://me:1234@host", "http://me:***@host"),
        ("http://me:${oc.env:A,default}@host", "http://me:***@host"),
        ("command=[x,--api-key,abc,--lr,1]", "command=[x,--api-key,***,--lr,1]"),
        ("+env.kwargs={password:1234,size:2}", "+env.kwargs={password:***,size:2}"),
    ],
)
def test_credentials_are_hidden(text, scrubbed):
    assert scrub(text) == scrubbed


@pytest.mark.parametrize(
    "text",
    [
        "http://host:5000/models/a@champion",
        "http://${oc.env:USER}:${oc.env:PASSWORD}@host",
        "x --use-token --lr 1 --api-key {key}",
        "{api_key: ${oc.env:KEY}}",
    ],
)
def test_other_text_is_left(text):
    assert scrub(text) == text
