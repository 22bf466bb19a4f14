"""Times each command as a user calls it, on a small door and a large one, slowest first.

    python scripts/time_commands.py [--people 10 10000] [--only backup merge] [--keep FOLDER]

The large door has a million events in its log, and needs about 4 GB of disk while it is timed.
"""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from typing import NamedTuple

QUICK_S = 1.0  # a command quicker than this is run again, for a median
REPEATS = 3
EVENTS_A_PERSON = 100
IRISD = [sys.executable, "-m", "irisd"]
SECRET = "--passphrase-file passphrase.txt"

# A command, and one that undoes it so that it can be timed again. A leading @ names another door.
COMMANDS = {
    "--help": None,
    "status": None,
    "list": None,
    "--json list": None,
    "export": None,
    "show 'Member 5'": None,
    "show 'Membre 5'": None,
    "why 'Member 5'": None,
    "log": None,
    "log --person 'Member 5'": None,
    "log --result denied --since 7d": None,
    "log --until 300d": None,
    "log --result denied --until 400d": None,
    "log --since 2h --csv": None,
    "--json log": None,
    "report attendance": None,
    "report attendance --since 30d --csv": None,
    "report attendance --since 400d --totals": None,
    "report attendance --since 400d --person 'Member 5'": None,
    "report access": None,
    "report access --csv": None,
    "schedule": None,
    "group": None,
    "holiday add 2031-12-25": "holiday remove 2031-12-25",
    "lockdown": "lockdown --end",
    "unlock": None,
    "add Grace": "remove Grace --yes",
    "set 'Member 5' --until 2031-12-31": "set 'Member 5' --until none",
    "set 'Member 5' --card 7": "set 'Member 5' --card none",
    "rename 'Member 5' Five": "rename Five 'Member 5'",
    "disable 'Member 5'": "enable 'Member 5'",
    "enroll Ada ada-1.png ada-2.png ada-3.png --consent": "remove Ada --yes",
    "identify member.png": None,
    "verify 'Member 0' member.png": None,
    "disclose 'Member 5' disclosed.json": None,
    "remove 'Member 6' --yes": "add 'Member 6'",
    "erase 'Member 7' --yes": "add 'Member 7'",
    "import roster.csv": None,
    "@new import roster.csv": None,
    f"backup door.backup {SECRET}": None,
    f"@new restore door.backup --yes {SECRET}": None,
    f"bundle door.bundle {SECRET}": None,
    f"merge door.bundle {SECRET}": None,
    f"@new merge door.bundle {SECRET}": None,
    f"@busy merge door.bundle {SECRET}": None,
}
FAILING = {"show 'Membre 5'": 2}


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float
    megabytes: float


def timed(words, status=0):
    started = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    complaints = process.stderr.read().decode()
    _, ended, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ended)
    if process.returncode != status:
        sys.exit(f"{shlex.join(words)} gave status {process.returncode}: {complaints}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Timing(time.perf_counter() - started, cpu_s, usage.ru_maxrss / 1024)


def at(door, command):
    return [*IRISD, "--state-dir", door, *shlex.split(command)]


@contextmanager
def daemon(door):
    Path("simulated.toml").write_text('[camera]\nbackend = "simulated"')
    command = at(door, "--config simulated.toml run --simulate")
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    reading = threading.Thread(target=process.stdout.read)
    try:
        if b"ready" not in process.stdout.readline():
            sys.exit("the daemon did not start")
        reading.start()  # as the journal does; a full pipe would slow an import down
        yield process
    finally:
        process.terminate()
        process.wait()


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def time_at_another_door(command, with_daemon):
    """The memory includes that of the daemon's writing process, where there is one."""
    template, _, command = command[1:].partition(" ")
    shutil.copytree(template, "other")
    try:
        with daemon("other") if with_daemon else nullcontext() as process:
            timing = timed_with(process, at("other", command), 0)
            extra = peak_megabytes(process) if process else 0
        return timing._replace(megabytes=timing.megabytes + extra)
    finally:
        shutil.rmtree("other")


def cpu_seconds(pid):
    """Of a running process and all that it has started."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return own + sum(cpu_seconds(child) for path in lists for child in path.read_text().split())


def timed_with(process, words, status):
    """Adds the CPU time that the daemon spent meanwhile, if there is one."""
    before = cpu_seconds(process.pid) if process else 0
    timing = timed(words, status)
    spent = cpu_seconds(process.pid) - before if process else 0
    return timing._replace(cpu_s=timing.cpu_s + spent)


def end_admin_process(process):
    """As after half a minute with no command, so that the next must start it again."""
    for path in Path(f"/proc/{process.pid}/task").glob("*/children"):
        for child in path.read_text().split():
            if b"admin_process" in Path(f"/proc/{child}/cmdline").read_bytes():
                os.kill(int(child), signal.SIGTERM)
                while "zombie" not in Path(f"/proc/{child}/status").read_text():
                    time.sleep(0.01)


def time_command(command, process, cold):
    timings = []
    while len(timings) < REPEATS and all(timing.cpu_s < QUICK_S for timing in timings):
        if process and cold:
            end_admin_process(process)
        if command.startswith("@"):
            timings.append(time_at_another_door(command, process is not None))
        else:
            timings.append(timed_with(process, at("door", command), FAILING.get(command, 0)))
        if undo := COMMANDS[command]:
            timed(at("door", undo))
    return Timing(*map(median, zip(*timings, strict=True)))


def prepare(people):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    if not Path("roster.csv").exists():
        maker = Path(__file__).with_name("made_up_door.py")
        sizes = str(people), str(people * EVENTS_A_PERSON)
        subprocess.run([sys.executable, maker, *sizes], check=True)
        with Path("roster.csv").open("w") as roster:
            subprocess.run(at("door", "export"), stdout=roster, check=True)


def forget_roster():
    """A door that has imported one enrols nobody new, and every round must begin alike."""
    code = (
        "from pathlib import Path; from irisd.admin.roster import ROSTER; "
        "from irisd.store.store import Store; Store(Path('door')).set(ROSTER, ROSTER.default)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def report(people, commands, with_daemon, cold):
    forget_roster()
    commands = [command for command in commands if with_daemon or command != "unlock"]
    with daemon("door") if with_daemon else nullcontext() as process:
        timings = {command: time_command(command, process, cold) for command in commands}
    timings["(Python alone)"] = min(timed([sys.executable, "-c", ""]) for _ in range(REPEATS))
    print(f"\n{people:,} people, {'through the daemon' if with_daemon else 'no daemon'}")
    print(f"{'wall s':>7} {'CPU s':>7} {'MB':>5}")
    for command, timing in sorted(timings.items(), key=lambda pair: pair[1], reverse=True):
        shown = command.replace(f" {SECRET}", "")
        print(f"{timing.wall_s:7.3f} {timing.cpu_s:7.3f} {timing.megabytes:5.0f}  {shown}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--people", type=int, nargs="+", default=[10, 10_000])
    parser.add_argument("--only", nargs="+", metavar="WORD", help="commands with these words")
    parser.add_argument("--daemon", nargs="+", choices=["no", "yes"], default=["no", "yes"])
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="reuse the doors made there")
    parser.add_argument("--cold", action="store_true", help="as if the daemon had long been idle")
    given = parser.parse_args()
    commands = [c for c in COMMANDS if not given.only or any(w in c for w in given.only)]
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed irisd is compiled
    print("@new is an empty door; @busy has as many other people. CPU includes the daemon's.")
    with tempfile.TemporaryDirectory() as scratch:
        root = (given.keep or Path(scratch)).absolute()
        for people in given.people:
            (root / str(people)).mkdir(parents=True, exist_ok=True)
            os.chdir(root / str(people))
            prepare(people)
            for with_daemon in given.daemon:
                report(people, commands, with_daemon == "yes", given.cold)


if __name__ == "__main__":
    main()
