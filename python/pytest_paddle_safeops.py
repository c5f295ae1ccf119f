"""The pytest plugin: ``pytest --safeops=audit`` or ``--safeops=patch``.

pytest imports this module in every session. It is outside the package, which such a session
need not import.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("paddle-safeops")
    group.addoption(
        "--safeops",
        choices=("audit", "patch"),
        help="patch: run the tests with Paddle patched; audit: also fail those in which stock "
        "Paddle goes wrong",
    )
    group.addoption(
        "--safeops-real-values",
        action="store_true",
        help="show the values of your tensors in the audit's findings, and not made-up ones",
    )


def pytest_sessionstart(session: pytest.Session) -> None:
    config = session.config
    mode = config.getoption("safeops")
    if mode is None:
        return
    import zlib  # noqa: F401 (loaded after Paddle 2.6.2, it crashes)

    try:
        import paddle_safeops

        paddle_safeops.patch()
    except (ImportError, RuntimeError, ValueError) as error:
        raise pytest.UsageError(f"--safeops: {error}") from None
    config.add_cleanup(paddle_safeops.unpatch)
    if mode == "audit":
        from paddle_safeops._audit.watching.pytest_hooks import AuditHooks

        config.pluginmanager.register(AuditHooks(config.getoption("safeops_real_values")))
