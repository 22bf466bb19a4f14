"""Each failure is one line, has the exit status of its kind, and leaves the store as it was."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from irisd.access.schedules import Calendar
from irisd.store.store import Store
from tests.cli.doors import Door

ENROL = ("enroll", "Sam", "stranger-1.png", "stranger-2.png", "--consent")
WRITES = [ENROL, ("remove", "Ada", "--yes"), ("disable", "Ada"), ("lockdown",)]


@pytest.mark.parametrize("image", ["missing.png", "empty.png", "text.png", "cut.png", "."])
@pytest.mark.parametrize("command", [ENROL, ("identify",), ("verify", "Ada")], ids=lambda c: c[0])
def test_an_unreadable_image(door, command, image):
    assert image in door.fails(2, *command, image)


def test_a_picture_with_no_iris(door):
    assert "wall.png: " in door.fails(1, "enroll", "Sam", "wall.png", "--consent")


@pytest.mark.parametrize(
    "command",
    [
        "show Grase",
        "why Grase",
        "remove Grase --yes",
        "erase Grase --yes",
        "enable Grase",
        "disable Grase",
        "rename Grase Sam",
        "set Grase --card 1",
        "verify Grase ada-1.png",
        "enroll Grase stranger-1.png --add --consent",
        "enroll Grase stranger-1.png --replace --eye left --consent",
        "disclose Grase out.json",
        "log --person Grase",
    ],
)
def test_an_unknown_name_gets_a_suggestion(door, command):
    assert "nobody is called 'Grase'; did you mean 'Grace'?" in door.fails(2, *command.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("add", "ADA"), "already called 'Ada'"),
        (("add", " "), "empty"),
        (("add", "x" * 101), "at most 100"),
        (("add", "Eve\x1b[2J"), "control character"),
        (("add", "Zo\udceb"), "not UTF-8"),
        (("show", "Eve\n\x1b[2J"), r"'Eve\n\x1b[2J'"),
        (("rename", "Ada", "grace"), "already called 'Grace'"),
        (("set", "Ada"), "say what to change"),
        (("set", "Ada", "--until", ""), "an empty value"),
        (("add", "Sam", "--schedule", " "), "an empty value"),
        (("set", "Ada", "--until", "03/04/2031"), "ambiguous"),
        (("set", "Ada", "--until", "2031-02-30"), "not a date"),
        (("set", "Ada", "--from", "2031-02-02", "--until", "2031-02-01"), "before the first"),
        (("set", "Ada", "--schedule", "evening"), "did you mean 'evenings'?"),
        (("set", "Ada", "--card", "4294967296"), "not a card number"),
        (("remove", "Ada"), "--yes"),
        (("erase", "Ada"), "--yes"),
        (("schedule", "set", "always", "Mon 09:00-10:00"), "choose another name"),
        (("schedule", "set", "late", "Mon 6pm-10pm"), "Mon-Fri 09:00-17:30"),
        (("schedule", "zone", "London"), "did you mean 'Europe/London'?"),
        (("holiday", "add", "2031-02-02..2031-02-01"), "forwards"),
        (("holiday", "remove", "2031-02-02"), "not a holiday"),
        (("log", "--since", "whenever"), "cannot read the time"),
        (("log", "--since", "99999999999999d"), "cannot read the time"),
        (("import", "missing.csv"), "cannot read missing.csv"),
        (("backup", "out"), "--passphrase-file"),
        (("backup", "no/such/folder", "--passphrase-file", "pass.txt"), "cannot write"),
        (("backup", "door/irisd.db", "--passphrase-file", "pass.txt"), "overwrite the store"),
        (("backup", "out", "--passphrase-file", "empty.png"), "passphrase is empty"),
        (("identify", "ada-1.png", "--explain", "ada-1.png"), "overwrite the image"),
    ],
)
def test_bad_input(door, arguments, cause):
    assert cause in door.fails(2, *arguments)


def test_a_failed_command_makes_no_store(new):
    new.fails(2, "enroll", "Ada", "text.png", "--consent")
    assert new.files() == {}


def test_a_missing_camera(door):
    door.config.write_text('[camera]\nbackend = "v4l2"\ndevice = "no-such-camera"')
    assert "no-such-camera" in door.run("enroll", "Sam", "--consent", status=3).stderr
    assert set(door.people()) == {"Ada", "Grace"}


@pytest.mark.parametrize("command", WRITES, ids=lambda command: command[0])
def test_an_unwritable_store(door, monkeypatch, command):
    """SQLite is told to refuse writes, because root would ignore the files' modes."""
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **how: connect(path.replace("=rw", "=ro"), **how)
    )
    assert "read-only" in door.fails(3, *command)
    assert set(door.people()) == {"Ada", "Grace"}


def test_a_ban_that_cannot_be_saved_says_what_would_hold(door, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **how: connect(path.replace("=rw", "=ro"), **how)
    )
    assert "The order does not hold" in door.fails(3, "disable", "Ada")


def test_too_little_address_space_is_a_fault_and_not_a_mismatch(door):
    limited = ["sh", "-c", 'ulimit -v 300000; exec "$@"', "sh"]
    done = subprocess.run([*limited, *door.command("identify", "ada-4.png")], capture_output=True)
    assert (done.returncode, b"ulimit -v" in done.stderr) == (3, True)


def test_on_a_full_disk_an_enrolment_fails_whole(door, monkeypatch):
    connect = sqlite3.connect

    def with_no_room_to_grow(path, **how):
        connection = connect(path, **how)
        if "mode=rw" in str(path):
            connection.execute("PRAGMA max_page_count = 1")
        return connection

    monkeypatch.setattr(sqlite3, "connect", with_no_room_to_grow)
    assert "is full" in door.fails(3, *ENROL)


def test_a_state_folder_that_cannot_be_made(tmp_path):
    door = Door(tmp_path / "door")
    door.folder = Path("text.png/door")
    assert "state folder" in door.fails(3, *ENROL)


@pytest.mark.parametrize("command", [("list",), *WRITES], ids=lambda command: command[0])
def test_a_damaged_store_is_left_as_it_is(door, command):
    (door.folder / "irisd.db").write_bytes(os.urandom(8192))
    assert "irisd restore" in door.fails(3, *command)


def test_a_store_from_a_newer_release_is_refused_untouched(door):
    door.run("backup", "out", "--passphrase-file", "pass.txt")
    with closing(sqlite3.connect(door.folder / "irisd.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    for command in (*WRITES, ("restore", "out", "--passphrase-file", "pass.txt", "--yes")):
        assert "newer irisd" in door.fails(3, *command)


def test_a_mistake_in_the_configuration_is_named(door):
    door.config.write_text("[door]\nunlock_secnds = 3")
    assert "unlock_secnds" in door.fails(2, "identify", "ada-4.png")


def test_output_that_cannot_be_written_is_a_fault(door, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        result = subprocess.run(door.command("export"), stdout=full, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (3, b"irisd: No space left on device\n")


def test_a_file_name_that_is_not_utf8_is_spelt_out_in_json(door):
    (written,) = door.json("backup", "caf\udce9", "--passphrase-file", "pass.txt")
    assert written["file"] == r"caf\xe9"


@pytest.mark.parametrize("command", ["log", "why", "show Ada"])
def test_a_time_zone_that_this_machine_lacks(door, command):
    with Store(door.folder) as store:
        store.set_calendar(Calendar("Mars/Olympus"))
    assert "irisd schedule zone" in door.fails(3, *command.split())
    door.run("schedule", "zone", "UTC")
    door.run(*command.split())
