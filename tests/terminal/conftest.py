from contextlib import ExitStack

import pytest

from tests.support.terminal import TASKPANEL, Terminal


@pytest.fixture
def start(home):
    """Starts the installed command in a pty, which is closed with the test."""
    with ExitStack() as stack:

        def start(*arguments, program=(TASKPANEL,), **options):
            return stack.enter_context(Terminal([*program, *arguments], cwd=home, **options))

        yield start
