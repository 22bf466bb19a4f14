import sys

import pytest

from irisd.daemon import systemd
from irisd.devices import gpio_chip
from irisd.store.store import Store
from tests.daemon.fake_lgpio import FakeLgpio
from tests.daemon.rig import Rig
from tests.store.disk import Disk
from tests.store.samples import add_member


@pytest.fixture
def notices(monkeypatch):
    """What the daemon tells systemd, which it believes has started it."""
    sent = []
    monkeypatch.setattr(systemd, "under_systemd", lambda: True)
    monkeypatch.setattr(systemd, "notify", sent.append)
    return sent


@pytest.fixture
def door(tmp_path, notices):
    """A daemon that has yet to start, with Ada and Grace in its store."""
    rig = Rig(tmp_path)
    with Store(rig.state_dir) as store:
        add_member(store, "Ada")
        add_member(store, "Grace")
    yield rig
    rig.stop()


@pytest.fixture
def lgpio(tmp_path, monkeypatch):
    """A Pi 5 as some kernels show it, with the header on neither chip 0 nor chip 4."""
    fake = FakeLgpio({0: "gpio-brcmstb@107d508500", 11: "pinctrl-rp1"})
    for name in ("dev", "run"):
        (tmp_path / name).mkdir()
    for number in fake.labels:
        (tmp_path / "dev" / f"gpiochip{number}").touch()
    monkeypatch.setattr(gpio_chip, "DEVICES", tmp_path / "dev")
    monkeypatch.setitem(sys.modules, "lgpio", fake)
    monkeypatch.setenv("RUNTIME_DIRECTORY", str(tmp_path / "run"))
    return fake


@pytest.fixture
def disk(door, monkeypatch):
    return Disk(monkeypatch, door.state_dir)
