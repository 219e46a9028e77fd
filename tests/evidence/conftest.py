from tests.daemon.conftest import start_daemon  # noqa: F401
