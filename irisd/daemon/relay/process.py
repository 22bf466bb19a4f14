"""The daemon as the whole of a process, with the signals that go with that."""

import resource
import signal
import sys
from collections.abc import Callable

from irisd.access.events import Event
from irisd.config import Config
from irisd.daemon.launch import Launch
from irisd.daemon.relay.service import Daemon
from irisd.daemon.replay import ReplayDaemon
from irisd.daemon.signals import handling_signals


def serve(config: Config, launch: Launch, on_event: Callable[[Event], None]) -> None:
    """Runs in the main thread until a signal, a failure to start or the end of a replay."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold eyes
    sys.setswitchinterval(0.001)  # a busy thread gives way to the relay's loop this soon
    early: list[int] = []
    with handling_signals(early.append):
        daemon = (ReplayDaemon if launch.replay else Daemon)(config, launch, on_event)

        def handle(number: int) -> None:
            daemon.inbox.submit(daemon.reload if number == signal.SIGHUP else daemon.stop)

        with handling_signals(handle):
            for caught in early:
                handle(caught)
            # The kernel may hand a signal to any thread, and the loop has to wake for it.
            signal.set_wakeup_fd(daemon.inbox.wakeup_fd, warn_on_full_buffer=False)
            try:
                daemon.run()
            finally:
                signal.set_wakeup_fd(-1)
                daemon.close()
