"""A PermissionPolicy on a real project directory, without any tools."""

from deepctx.permissions.policy import PermissionPolicy
from deepctx.permissions.requests import CommandRequest, ReadRequest, WriteRequest
from deepctx.session.session import Session
from deepctx.settings.schema import Permissions, Settings
from deepctx.util.clock import Clock
from deepctx.workspace.workspace import Workspace


class PolicyHarness:
    """Decides requests with the rules and the mode that are passed to each call."""

    def __init__(self, cwd):
        self.workspace = Workspace(cwd)
        self.session = Session.create(cwd, Clock())
        self.policy = PermissionPolicy(self.workspace, Settings(), self.session)

    def configure(self, allow=(), deny=(), allow_all=False, mode="ask"):
        rules = Permissions(allow=tuple(allow), deny=tuple(deny))
        self.policy.configure(Settings(permissions=rules, allow_all=allow_all), self.session)
        self.policy.set_mode(mode)
        return self.policy

    def check_command(self, command, *allow, **options):
        return self.configure(allow, **options).check(CommandRequest(command))

    def check_read(self, path, *allow, **options):
        return self.configure(allow, **options).check(ReadRequest(self.workspace.resolve_path(path)))

    def check_write(self, path, *allow, **options):
        return self.configure(allow, **options).check(WriteRequest(self.workspace.resolve_path(path)))

    def close(self):
        self.session.close()


def create_file(path, content=""):
    """Write `content`, text or bytes, creating the parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
