"""Runs commands in an operating-system sandbox: all of them in the auto mode, and recursive searches in any mode.

- `manager`: `SandboxManager`, which owns the self-test's result and the private directories of one run.
- `command`: `SandboxedCommand`, the `CommandRunner` for one call, with the notes for its result.
- `profile`: `SandboxProfile`, the paths that a command may use, and the `SandboxBackend` protocol that enforces it.
- `profile_builder`: `ProfileBuilder`, which derives one from the policy, with the paths from `project_scanner`.
- `bubblewrap`: the Linux backend. `seatbelt`: the macOS backend.
- `self_test`: `run_self_test`, which proves that a backend confines a command.
"""
