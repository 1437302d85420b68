import logging

import pytest

from peerfix.shared.log_limiter import LogLimiter


@pytest.fixture
def limiter(caplog):
    caplog.set_level(logging.INFO)
    return LogLimiter(logging.getLogger("limited"), most=2)


def test_a_fault_is_logged_once_until_it_is_over(limiter, caplog):
    limiter.reset("nothing was wrong")
    for line in ("100% full", "100% full", "gone", "a third"):
        limiter.warn(line)
    assert limiter.withheld == 2
    limiter.reset("mended")
    limiter.warn("gone", key="disk")
    limiter.warn("gone again", key="disk")
    assert caplog.messages == ["100% full", "gone", "mended", "gone"]


def test_a_condition_is_logged_at_each_change(limiter, caplog):
    for line in "aabba":
        limiter.state(line)
    assert caplog.messages == list("aba")
