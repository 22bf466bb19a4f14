"""Wiegand frames through a stand-in for lgpio, and the simulated keypad, into the real daemon."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from irisd.access.credentials import Claim, ShownCard
from irisd.access.people import Person
from irisd.access.pins import hash_pin
from irisd.daemon import messages
from irisd.daemon.client import Client
from irisd.devices import keypad
from irisd.devices.keypad import Pulse, decode
from irisd.errors import BadInput
from irisd.store.store import Store
from tests.daemon.commands import call, run

LINES = (20, 21)
WIRED = "[pins]\nrelay_active_high = true\n[keypad]\n"
CARD = 18 * 65536 + 4660
CARD_26 = "1" + "00010010" + "0001001000110100" + "1"  # facility 18, number 4660
CARD_34 = "1" + "1000000000010010" + "0001001000110100" + "0"
FASTEST, SLOWEST = (20e-6, 0.2e-3), (100e-6, 20e-3)  # a pulse's width, and the spacing


@pytest.fixture(autouse=True)
def ada_has_a_card_and_a_pin(door):
    with Store(door.state_dir) as store:
        store.save_person(Person("id-ada", "Ada", card=CARD, pin=hash_pin("4711")))


def pulses(bits, spacing=2e-3):
    return [Pulse(index * spacing, int(bit)) for index, bit in enumerate(bits)]


def key_frames(keys, width):
    codes = ["0123456789*#".index(key) for key in keys]
    return [f"{code:04b}" if width == 4 else f"{code ^ 15:04b}{code:04b}" for code in codes]


class Wire:
    def __init__(self, lgpio):
        self._lgpio, self.now = lgpio, 5000.0

    def send(self, *frames, timing=FASTEST):
        width, spacing = timing
        for frame in frames:
            for bit in frame:
                self.now += spacing
                self._lgpio.pulse(LINES[int(bit)], self.now, width)
            self.now += 0.1


@pytest.fixture
def wire(lgpio):
    return Wire(lgpio)


def counts(door):
    return door.daemon.handle.keypad.counts


@pytest.mark.parametrize(("bits", "number"), [(CARD_26, CARD), (CARD_34, CARD + (1 << 31))])
def test_a_card_decodes_and_no_flipped_or_lost_bit_gets_through(bits, number):
    assert decode(pulses(bits)) == ShownCard(number)
    for at, bit in enumerate(bits):
        assert decode(pulses(bits[:at] + str(1 - int(bit)) + bits[at + 1 :])) is None
        assert decode(pulses(bits[:at] + bits[at + 1 :])) is None


def test_keys_decode_and_noise_does_not():
    for width in (4, 8):
        assert [decode(pulses(bits)) for bits in key_frames("09*#", width)] == list("09*#")
    assert decode(pulses("1100")) is None
    assert decode(pulses("00000001")) is None
    assert decode(pulses("0101", spacing=5e-6)) is None


@pytest.mark.parametrize("timing", [FASTEST, SLOWEST], ids=["fastest", "slowest"])
def test_cards_and_keys_decode_while_other_threads_are_busy(door, wire, timing):
    door.start(WIRED + '[door]\ncredentials = "iris+pin"', simulate=False)
    done = threading.Event()
    with ThreadPoolExecutor() as load:
        for _ in range(2):
            load.submit(lambda: next(n for n in count() if done.is_set()))
        try:
            for width in (4, 8):
                assert not door.visit()
                wire.send(*key_frames("99*4711#", width), timing=timing)
                assert door.expect("granted").factors == ("iris", "pin")
            wire.send(CARD_26, CARD_34, timing=timing)
            door.expect("denied", reason="card-alone", name="Ada")
            door.expect("denied", reason="unknown-card")
        finally:
            done.set()
    assert (counts(door).cards, counts(door).pins, counts(door).dropped) == (2, 2, 0)


def test_digits_left_behind_are_not_part_of_the_next_pin(door, wire):
    door.start(WIRED + '[door]\ncredentials = "iris+pin"', simulate=False).visit()
    wire.send(*key_frames("12", 4))
    wire.now += keypad.KEY_SECONDS
    wire.send(*key_frames("4711#", 4))
    door.expect("granted")


def test_bad_frames_are_counted_and_many_in_a_row_are_one_fault(door, wire):
    door.start(WIRED, simulate=False)
    swapped = CARD_26.translate(str.maketrans("01", "10"))
    wire.send(CARD_26[:13], "1", *[swapped] * 20)
    door.until(lambda: counts(door).dropped == 22)
    assert "the right way round" in door.status.faults["keypad"]
    assert door.visit()
    assert "22 bad frames dropped" in door.alongside(call, door.state_dir, "status").stdout
    wire.send(CARD_26)
    door.expect("recovered", reason="keypad")
    assert [event.event for event in door.logged()].count("fault") == 1


def test_a_chattering_line_is_let_go_and_the_door_carries_on(door, wire, lgpio, monkeypatch):
    monkeypatch.setattr(keypad, "REST_SECONDS", 0.05)
    door.start(WIRED, simulate=False)
    wire.send("0" * 50_000, timing=(5e-6, 20e-6))
    assert door.visit()
    door.advance(3)
    assert lgpio.levels[17] == [0, 1, 0]
    door.until(lambda: "chattering" in door.status.faults.get("keypad", ""))
    assert len(door.logged()) <= 6

    def card_is_read():
        wire.send(CARD_26)
        door.turn(0.02)
        return counts(door).cards

    door.until(card_is_read)
    door.stop()
    assert lgpio.claimed == {}


def test_an_unplugged_reader_is_a_fault(door, lgpio, monkeypatch):
    monkeypatch.setattr(keypad, "LINE_CHECK_SECONDS", 0.01)
    door.start(WIRED, simulate=False)
    lgpio.inputs[21] = 0
    assert "GPIO 21 is held low" in door.expect("fault", reason="keypad").detail
    lgpio.inputs[21] = 1
    door.expect("recovered", reason="keypad")


@pytest.fixture
def add_line(tmp_path):
    def add(line):
        with (tmp_path / "keypad.txt").open("a") as file:
            file.write(f"{line}\n")

    add(f"card {CARD}")  # from an earlier run
    return add


def simulated(tmp_path, credentials="iris+card"):
    return (
        f'[door]\ncredentials = "{credentials}"\n'
        f'[keypad]\nbackend = "simulated"\ndevice = "{tmp_path / "keypad.txt"}"\n'
    )


def test_lines_added_to_the_file_are_cards_and_keys(door, tmp_path, add_line):
    assert not door.start(simulated(tmp_path)).visit()
    add_line("nonsense")
    add_line(f"card {CARD}")
    assert door.heard(messages.Granted).eye == "id-ada-left"
    add_line(f"card {CARD}")
    assert door.heard(Claim).person == "id-ada"
    assert door.visit(claimed="id-ada")
    assert (counts(door).cards, counts(door).dropped) == (2, 1)


def test_set_takes_the_next_card_and_the_door_passes_it_over(door, tmp_path, add_line):
    door.start(simulated(tmp_path))
    with ThreadPoolExecutor(2) as pool:
        # Once one of two has been turned away, the other is surely waiting.
        both = {pool.submit(run, door.state_dir, "set", "Grace", "--card") for _ in range(2)}
        (refused,) = door.until(lambda: [each for each in both if each.done()])
        assert b"another command is waiting" in refused.result().stderr
        (command,) = both - {refused}
        add_line("card 77")
        door.until(command.done)
    assert command.result().returncode == 0
    assert "denied" not in [event.event for event in door.logged()]
    add_line("card 77")
    assert door.heard(Claim).person == "id-grace"


def test_there_is_no_next_card_without_a_keypad(door):
    with pytest.raises(BadInput, match=r"no \[keypad]"):
        door.start().ask(Client.next_card)


def test_a_replay_plays_one_line_after_each_visit(door, tmp_path, add_line):
    add_line("")
    door.start(simulated(tmp_path), replay=tmp_path)
    for _ in range(2):
        door.visit()
    outcomes = [event.reason or event.event for event in door.logged()]
    assert outcomes == ["ready", "granted", "unlocked", "locked", "factor-missing"]


def test_a_file_never_stands_in_for_a_real_doors_keypad(door, tmp_path, lgpio):
    with pytest.raises(BadInput, match="needs --simulate"):
        door.start(simulated(tmp_path), simulate=False)
    with pytest.raises(BadInput, match=r"needs a \[keypad] section"):
        door.start('[door]\ncredentials = "iris+pin"')
