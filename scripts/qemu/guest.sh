#!/bin/bash
# The part of check-qemu.sh that runs in the guest, with no locale set.
# Zoë stands before the Pi camera throughout. The V4L2 camera shows nobody.
set -Eeuo pipefail
ZOE="Zoë Müller-Łęcka"
CONFIG=/etc/irisd/irisd.toml
PINS=/var/lib/irisd/pins # every level that each pin has had: see lgpio.py
RELAY=$PINS/17
JOURNAL=/run/journal.txt

say() { echo "guest: $1"; }

service() { systemctl show irisd --value -p "$1"; }

# Emulation is slow, so the limit is generous.
until_true() {
    local deadline=$((SECONDS + 180))
    until "$@"; do
        [ $SECONDS -lt $deadline ] || { say "gave up waiting for: $*" && return 1; }
        sleep 0.5
    done
}

relay_is() { [[ $(<"$RELAY") == *"$1" ]]; }

forget_journal() { : >"$JOURNAL"; }

logged() { [[ $(<"$JOURNAL") == *"$1"* ]]; }

people() { irisd --json list | grep -o '"name": *"[^"]*"' | cut -d'"' -f4 | sort | xargs; }

zoe_is_there() { grep -q picamera2 "$CONFIG"; }

restart() {
    systemctl stop irisd
    forget_journal
    systemctl start irisd
    until_true logged " ready"
}

open_door() {
    zoe_is_there || { until_true systemctl --quiet is-active irisd && irisd unlock; }
    until_true relay_is 1
}

check_sandbox() {
    local pid
    say "$(systemctl --version | head -1)"
    say "$(systemd-analyze security irisd --threshold=20 | grep -o 'Overall.* OK')"
    systemd-analyze security irisd --threshold=20 >/dev/null
    until_true logged " ready"
    for pid in $(</sys/fs/cgroup/system.slice/irisd.service/cgroup.procs); do
        [ "$(stat -c %U "/proc/$pid")" = irisd ]
        grep -Eq 'core file size +0 +0' "/proc/$pid/limits"
    done
    say "started at boot, unprivileged and unable to dump core"
    runuser -u keeper -- irisd status
    if runuser -u visitor -- irisd unlock || runuser -u visitor -- ls /var/lib/irisd; then false; fi
    say "another account can neither unlock nor look"
}

check_upgrade() {
    cmp /src/systemd/irisd.service "$(service FragmentPath)"
    irisd verify veteran /earlier/eyes/eyes/12/4.png
    irisd remove veteran --yes
    say "the upgrade replaced the unit, and an eye that the earlier release enrolled still matches"
}

check_first_entry() {
    if zoe_is_there; then
        until_true logged denied
        say "picamera2 captured a stranger, who is refused"
    fi
    [[ $(<"$RELAY") != *1* ]]
    runuser -u keeper -- irisd enroll "$ZOE" /eyes/ada-[123].png --consent
    open_door
    say "a member of irisd-admin enrolled $ZOE"
    if zoe_is_there; then
        until_true logged granted
        [[ $(irisd log --result granted) == *"$ZOE"* ]]
        if logged "$ZOE"; then false; fi
        say "she is admitted and logged as typed, and the journal does not name her"
    fi
}

# Between ExecStopPost and the next start, so that the new daemon cannot take the credit.
stop_hook_has_run() { [ "$(service SubState)" = auto-restart ] && relay_is 0; }

# recovers_from SIGNAL: sends it while the door is unlocked.
recovers_from() {
    local pid history began
    open_door
    pid=$(service MainPID) history=$(<"$RELAY") began=$SECONDS
    forget_journal
    kill "-$1" "$pid"
    until_true stop_hook_has_run
    [[ $(<"$RELAY") == "${history}0"* ]]
    say "SIG$1 while unlocked: ExecStopPost locked the door after $((SECONDS - began)) s"
    until_true logged " ready"
    open_door
    [ "$(service MainPID)" != "$pid" ]
    say "SIG$1: the door opened again after $((SECONDS - began)) s"
}

check_clean_stop() {
    open_door
    systemctl stop irisd
    relay_is 0
    [ "$(service Result)" = success ]
    say "stopping locked the door"
}

check_active_low_relay() {
    sed -i 's/^relay_active_high.*/relay = 16\nrelay_active_high = false/' "$CONFIG"
    restart
    systemctl reload irisd
    until_true logged reloaded
    systemctl stop irisd
    [[ $(<"$PINS/16") =~ ^1+$ ]]
    say "an active-low relay stayed off through a start, a reload and a stop"
}

# Nothing is at the far end of either link, so each must get as far as saying that.
check_links() {
    install -m 640 -g irisd <(echo 8f3a61c09b27d45e10f6a2c7394be85d) /etc/irisd/osdp-key
    printf '[osdp]\ndevice = "/dev/ttyS1"\nkey_file = "/etc/irisd/osdp-key"\n' >>"$CONFIG"
    printf '[mqtt]\nhost = "127.0.0.1"\n' >>"$CONFIG"
    restart
    until_true logged "the panel is not polling"
    until_true logged "Connection refused"
    say "the sandbox admits a serial port and TCP"
    systemctl stop irisd
}

check_other_wiring() {
    cp "$CONFIG" /run/irisd.toml
    irisd disable "$ZOE"
    check_active_low_relay
    check_links
    irisd enable "$ZOE"
    cp /run/irisd.toml "$CONFIG"
}

check_second_installation() {
    local pid
    irisd enroll leaver /eyes/eyes/11/[123].png --consent
    restart
    pid=$(service MainPID)
    forget_journal
    /src/scripts/install.sh
    until_true logged " ready"
    [[ $(service MainPID) != "$pid" && $(people) == "$ZOE leaver" ]]
    grep -q unlock_seconds.=.30 "$CONFIG"
    open_door
    say "a second installation kept the configuration and the store, and restarted the service"
}

# The file's immutable flag stands in for a card that takes no writes. Trixie has no chattr.
set_store_immutable() {
    python3 - "$1" <<'END'
import fcntl, struct, sys

GET_FLAGS, SET_FLAGS, IMMUTABLE = 0x80086601, 0x40086602, 0x10
with open("/var/lib/irisd/irisd.db") as store:
    [flags] = struct.unpack("i", fcntl.ioctl(store, GET_FLAGS, bytes(4)))
    flags = flags | IMMUTABLE if sys.argv[1] == "yes" else flags & ~IMMUTABLE
    fcntl.ioctl(store, SET_FLAGS, struct.pack("i", flags))
END
}

check_unsaved_ban() {
    local status=0
    set_store_immutable yes
    irisd disable grace || status=$?
    [ $status = 3 ]
    restart
    [[ $(irisd --json show grace) == *'"enabled":false'* ]]
    set_store_immutable no
    until_true logged recovered
    [[ $(irisd log) == *"saved late"* ]]
    say "a ban that the store refused outlasted a restart, and was saved later"
}

before_power_cut() {
    check_sandbox
    [ ! -d /earlier ] || check_upgrade
    check_first_entry
    recovers_from KILL
    recovers_from STOP
    logged "Watchdog timeout"
    check_clean_stop
    check_other_wiring
    check_second_installation
    sync
    irisd remove leaver --yes
    irisd enroll grace /eyes/grace-[123].png --consent
}

after_power_cut() {
    until_true logged " ready"
    [ "$(people)" = "$ZOE grace" ]
    irisd verify grace /eyes/grace-4.png
    open_door
    say "the last removal and enrolment survived, and the door opens"
    irisd doctor || true # for the log: there is no Pi here for it to pass
    check_unsaved_ban

    open_door
    /src/scripts/install.sh --uninstall
    relay_is 0
    [[ ! -e /opt/irisd && ! -L /usr/local/bin/irisd && $(service LoadState) == not-found ]]
    [[ -s /var/lib/irisd/irisd.db && -s /var/lib/irisd/irisd.key && -s $CONFIG ]]
    say "uninstalling locked the door and kept the store"
}

forget_journal
journalctl --boot --unit irisd --follow --lines all --output short-monotonic | tee -a "$JOURNAL" &
trap 'say "line $LINENO: $BASH_COMMAND"' ERR
trap 'sleep 2; say FAILED' EXIT
"$PHASE"
trap - EXIT
say passed
