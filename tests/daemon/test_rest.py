"""The worker tidies its memory between visits, and never during one."""

from types import SimpleNamespace

from irisd.access.status import Signal
from irisd.config import Config
from irisd.daemon.worker.link import RelayLink
from tests.daemon.rig import FakeTime


def test_it_rests_once_after_each_visitor_has_gone():
    clock, rests = FakeTime(), []
    channel = SimpleNamespace(send=lambda _: None, receive=lambda _: None)
    link = RelayLink(channel, Config(), clock, on_rest=lambda: rests.append(clock.now))

    def wait(seconds):
        for _ in range(seconds):
            clock.now += 1
            link.serve()

    link.guide(Signal.HOLD_STILL)
    wait(20)
    link.guide(None)
    wait(2)
    assert not rests
    wait(60)
    assert len(rests) == 1
