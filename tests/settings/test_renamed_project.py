"""The user's approvals follow a project directory that is renamed, and not a copy of it."""

import json
import shutil

import pytest

from deepctx.settings.project import read_project
from deepctx.settings.save import remove_allow_rule, save_allow_rule
from deepctx.settings.storage import read_project_state
from deepctx.settings.trust import trust_project
from tests.support.policy import create_file

RULE = "shell(make test)"


def get_trust_request(directory):
    return read_project(directory, False, []).trust_request


@pytest.fixture
def approved_project(project):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}
    create_file(project / ".deepctx/settings.json", json.dumps({"permissions": {"allow": ["write"]}}))
    create_file(project / ".claude/settings.json", json.dumps(hooks))
    trust_project(get_trust_request(project))
    save_allow_rule(project, RULE)
    return project


def test_trust_and_rules_follow_repeated_renames(approved_project):
    renamed = approved_project.rename(approved_project.with_name("renamed"))
    assert read_project_state(renamed).allow == (RULE,)
    assert get_trust_request(renamed) is None

    remove_allow_rule(renamed, RULE)
    renamed = renamed.rename(renamed.with_name("renamed-again"))
    assert read_project_state(renamed).allow == ()
    assert get_trust_request(renamed) is None

    create_file(renamed / ".deepctx/settings.json", json.dumps({"permissions": {"allow": ["shell"]}}))
    assert get_trust_request(renamed) is not None


def test_a_copy_has_no_approvals(approved_project):
    copy = shutil.copytree(approved_project, approved_project.with_name("copy"))
    assert read_project_state(copy).allow == ()
    assert get_trust_request(copy) is not None
