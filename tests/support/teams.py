"""MLflow servers as teams run them, all on loopback."""

import os
from contextlib import contextmanager

import boto3
from moto.server import ThreadedMotoServer

from support.ports import free_port
from support.servers import Server

ADMIN = {"MLFLOW_TRACKING_USERNAME": "admin", "MLFLOW_TRACKING_PASSWORD": "the-admins-password"}
EDITOR = {"MLFLOW_TRACKING_USERNAME": "editor", "MLFLOW_TRACKING_PASSWORD": "the-editors-password"}
_AUTH = """
[mlflow]
default_permission = EDIT
database_uri = sqlite:///{folder}/users.db
admin_username = admin
admin_password = the-admins-password
authorization_function = mlflow.server.auth:authenticate_request_basic_auth
auth_cache_ttl_seconds = 600
"""


@contextmanager
def _started(server):
    try:
        server.start()
        yield server
    finally:
        server.kill()


@contextmanager
def with_passwords(store, folder, patch):
    """It takes the artifacts itself. The user may edit what the admin made, but not delete it."""
    from mlflow import MlflowClient
    from mlflow.server.auth.client import AuthServiceClient

    (folder / "auth.ini").write_text(_AUTH.format(folder=folder))
    own = {"MLFLOW_AUTH_CONFIG_PATH": "auth.ini", "MLFLOW_FLASK_SERVER_SECRET_KEY": "for-tests"}
    with _started(Server(store, folder, ["--app-name", "basic-auth"], own)) as server:
        for name, value in ADMIN.items():
            patch.setenv(name, value)
        AuthServiceClient(server.uri).create_user(*EDITOR.values())
        MlflowClient(server.uri, server.uri).create_experiment("rlpipe")
        MlflowClient(server.uri, server.uri).create_registered_model("walker")
        for name, value in EDITOR.items():
            patch.setenv(name, value)
        yield server


@contextmanager
def with_a_bucket(store, folder, patch):
    """Its clients take the artifacts to a stand-in for S3."""
    endpoint = f"http://127.0.0.1:{(port := free_port())}"
    for name, value in {
        **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "static-for-tests"),
        **dict.fromkeys(("AWS_ENDPOINT_URL", "MLFLOW_S3_ENDPOINT_URL"), endpoint),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
    }.items():
        patch.setenv(name, value)
    bucket = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    bucket.start()
    try:
        boto3.client("s3").create_bucket(Bucket="team")
        flags = ["--no-serve-artifacts", "--default-artifact-root", "s3://team"]
        with _started(Server(store, folder, flags)) as server:
            yield server
    finally:
        bucket.stop()
