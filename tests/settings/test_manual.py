import re
from typing import get_args

import msgspec
import pytest

from deepctx.settings.credentials import KEY_VARIABLES
from deepctx.settings.fields import ENVIRONMENT_VARIABLES, FIELDS, RUNTIME_FIELDS
from deepctx.settings.mcp_servers import SERVER_FIELDS, SERVER_TABLES
from deepctx.settings.presets import PRESETS
from deepctx.settings.schema import McpServer, PresetName, Settings
from deepctx.settings.vendors import VENDORS
from tests.support.manual import DOCS_DIRECTORY, read_table

DERIVED_FIELDS = ("hooks", "apiKey", "authToken", "secrets", "projectRules", "compaction.", "unknownModelWindow")


def flatten_fields(section, path=""):
    for name, value in section.items():
        if isinstance(value, dict):
            yield from flatten_fields(value, f"{path}{name}.")
        else:
            yield path + name, value


def test_every_field_is_documented_with_its_default_and_choices():
    defaults = dict(flatten_fields(msgspec.to_builtins(Settings())))
    assert {field for field in defaults if not field.startswith(DERIVED_FIELDS)} == {*FIELDS, *RUNTIME_FIELDS}
    rows = {field: rest for (field,), *rest in read_table("settings.md", "Fields")}
    assert list(rows) == [*FIELDS, "mcpServers"]
    for field, validator in FIELDS.items():
        default, choices = rows[field]
        expected = [] if defaults[field] in (None, "", ()) else [defaults[field]]
        assert [validator.parse(text) for text in default] == expected
        if validator.description.startswith("one of "):
            assert choices == validator.description.removeprefix("one of ").split(", ")


def test_every_variable_is_documented_in_order():
    assert {
        field: tuple(names) for names, (field, *_) in read_table("settings.md", "Environment")
    } == ENVIRONMENT_VARIABLES
    keys = read_table("settings.md", "Keys")
    assert [name for names, _, _ in keys for name in names] == list(KEY_VARIABLES)
    assert [(*provider, "".join(address)) for _, provider, address in keys[1:]] == [
        (name, vendor.url_variable) for name, vendor in VENDORS.items()
    ]


def test_every_server_field_is_documented_and_every_preset_is_defined():
    documented = {name for names, _ in read_table("mcp.md", "Configuration") for name in names}
    assert documented == {*SERVER_FIELDS, *SERVER_TABLES, "oauth"} == {*McpServer.__struct_fields__, "type"}
    assert tuple(PRESETS) == get_args(PresetName)


@pytest.mark.parametrize("page", ["settings.md", "context.md", "hooks.md", "mcp.md", "migrating.md", "permissions.md"])
def test_examples_load_without_a_warning(load_sources, page):
    examples = re.findall(r"(?s)```json5\n(.*?)```", (DOCS_DIRECTORY / page).read_text())
    assert {load_sources(example, env={"DOCS_TOKEN": "t"}).warnings for example in examples} == {()}
