"""The running door. docs/architecture.md draws it.

The relay's process has:

- `relay`: the loop that owns the pins, decides, and never waits. Start at `relay.service`.
- `storage`: the thread that waits on the disk, and the child process that runs operations for it.
- `server` and `camera_loan`: the threads that wait on clients of the control socket.
- `replay`: the same daemon, on recordings.

`worker` is the second process, with the camera and all the image work. The other modules are:

- what the parts say: `messages` (relay and worker) and `protocol` (CLI and daemon), both framed by
  `wire`; `threads` and `children` carry it;
- the CLI's end: `client`, and `feed` for the camera;
- the terms of a run: `launch`, `clock`, `signals`, `heap` and `systemd`;
- `safe_level`, which systemd runs after the daemon has gone.
"""
