import gc
import os

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""


def pytest_collection_finish():
    gc.freeze()  # or each full collection would visit all that torch and MLflow have imported


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Every test works in its own folder, and its child processes can import `support`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(__file__), prepend=os.pathsep)  # noqa: PTH120


@pytest.fixture(params=["torch", "fused"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def postgres_server():
    from support import postgres

    if not postgres.programs():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("PostgreSQL is not installed. On Debian: apt-get install postgresql")
    with postgres.server() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    """An empty database of this test's own. The URL has a password."""
    from support import postgres

    return postgres.new_database(postgres_server)
