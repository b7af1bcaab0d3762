"""The allow rules that the user has granted in approval dialogs during this run."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from deepctx.settings.save import save_allow_rule
from deepctx.util.errors import DeepctxError


class RuleGrants:
    """Granted rules, shared by the policies of all agents. Those saved by earlier runs are in the settings."""

    def __init__(self) -> None:
        self._session_rules: tuple[str, ...] = ()
        self._project_rules: tuple[str, ...] = ()

    @property
    def rules(self) -> tuple[str, ...]:
        """Every granted rule."""
        return self._project_rules + self._session_rules

    @property
    def session_rules(self) -> tuple[str, ...]:
        """The rules that end with the session."""
        return self._session_rules

    def grant_for_session(self, rules: Iterable[str]) -> None:
        """Add `rules` until `end_session` or the end of the run."""
        self._session_rules = tuple(dict.fromkeys([*self._session_rules, *rules]))

    def grant_for_project(self, cwd: Path, rules: Iterable[str]) -> None:
        """Add `rules`, and save them for later runs in `cwd`."""
        for rule in rules:
            self._project_rules += (rule,)
            with suppress(DeepctxError):  # on a full disk the rule still holds for this run
                save_allow_rule(cwd, rule)

    def revoke_rule(self, rule: str) -> None:
        """Remove `rule` for the rest of this run."""
        self._session_rules = tuple(other for other in self._session_rules if other != rule)
        self._project_rules = tuple(other for other in self._project_rules if other != rule)

    def end_session(self) -> None:
        """Remove the rules that were granted for the session."""
        self._session_rules = ()
