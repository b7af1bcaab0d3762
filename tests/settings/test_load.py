import pytest

from deepctx.settings import paths
from deepctx.settings.load import Origin, load_settings
from deepctx.settings.schema import CompactionStyle, Permissions, ProjectRules, Settings, SoftTrim
from deepctx.util.errors import UsageError


def test_no_source_gives_the_defaults(load_sources):
    loaded = load_sources()
    assert loaded.settings == Settings(offline=True)
    assert (loaded.warnings, loaded.untrusted) == ((), None)
    assert loaded.origins["contextPruning.ttl"] == Origin("5m", "default")


def test_each_source_overrides_the_next(load_sources, home, project):
    def get_model_origin(**sources):
        return load_sources(trust=True, **sources).origins["model"]

    assert get_model_origin(user={"model": "a"}) == Origin("a", str(home / "settings.json"))
    assert get_model_origin(project_file={"model": "b"}) == Origin("b", str(project / ".deepctx/settings.json"))
    assert get_model_origin(env={"DEEPCTX_MODEL": "c"}) == Origin("c", "DEEPCTX_MODEL")
    assert get_model_origin(env={"DEEPCTX_MODEL": "c"}, flags={"model": "d"}) == Origin("d", "--model")


def test_empty_and_null_mean_unset(load_sources):
    loaded = load_sources(
        {"model": "a"}, project_file={"model": None}, env={"DEEPCTX_MODEL": " "}, flags={"model": ""}, trust=True
    )
    assert loaded.settings.model == "a"


@pytest.mark.parametrize(
    ("primary_variable", "fallback_variable", "field"),
    [
        ("DEEPCTX_CONTEXT_WINDOW", "CONTEXT_WINDOW", "context_window"),
        ("DEEPCTX_AUTO_COMPACT_WINDOW", "AUTO_COMPACT_WINDOW", "auto_compact_window"),
        (
            "DEEPCTX_LARGE_OUTPUT_THRESHOLD_BYTES",
            "COPILOT_LARGE_OUTPUT_THRESHOLD_BYTES",
            "large_output_threshold_bytes",
        ),
    ],
)
def test_primary_variable_overrides_fallback_variable_and_files(
    load_sources, primary_variable, fallback_variable, field
):
    files = dict.fromkeys(["contextWindow", "autoCompactWindow", "largeOutputThresholdBytes"], 1000)
    assert getattr(load_sources(project_file=files).settings, field) == 1000
    assert getattr(load_sources(env={fallback_variable: "128k"}).settings, field) == 131_072
    assert getattr(load_sources(env={fallback_variable: "nonsense", primary_variable: "2000"}).settings, field) == 2000


def test_objects_merge_by_key(load_sources):
    pruning = load_sources(
        {"contextPruning": {"ttl": "1h", "softTrim": {"maxChars": 9000, "headChars": 10}}},
        project_file={"contextPruning": {"softTrim": {"headChars": 20}}},
    ).settings.context_pruning
    assert (pruning.ttl, pruning.soft_trim) == (3600, SoftTrim(max_chars=9000, head_chars=20))


def test_deny_lists_accumulate_and_allow_lists_replace(load_sources, project):
    def build_rules(name):
        lists = {"allow": [name], "deny": [name, "all"]}
        return {"permissions": lists, "contextPruning": {"tools": lists}}

    flags = {"permissions": {"allow": [], "deny": ["flag"]}}
    settings = load_sources(build_rules("user"), project_file=build_rules("project"), flags=flags, trust=True).settings
    assert settings.permissions == Permissions(deny=("flag", "user", "all"))
    assert settings.project_rules == (
        ProjectRules(
            directory=str(project),
            source=str(project / ".deepctx/settings.json"),
            allow=("project",),
            deny=("project", "all"),
        ),
    )
    assert settings.context_pruning.tools.deny == ("project", "all", "user")
    assert settings.context_pruning.tools.allow == ("project",)


def test_agents_defaults_is_read_and_the_top_level_overrides_it(load_sources):
    nested = {"contextPruning": {"mode": "cache-ttl", "ttl": "1h"}, "heartbeat": {"every": "55m"}}
    loaded = load_sources({"agents": {"defaults": nested}, "contextPruning": {"ttl": "90s"}})
    pruning = loaded.settings.context_pruning
    assert (pruning.mode, pruning.ttl, loaded.settings.heartbeat.every) == ("cache-ttl", 90, 3300)
    assert loaded.warnings == ()


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"user": {"preset": "x"}}, 'settings.json: preset is "x", but it must be one of default, copilot, deepcode'),
        (
            {"project_file": {"contextPruning": {"softTrimRatio": 3}}},
            ".deepctx/settings.json: contextPruning.softTrimRatio is 3",
        ),
        ({"user": {"agents": {"defaults": {"heartbeat": {"every": "x"}}}}}, "agents.defaults.heartbeat.every is"),
        ({"user": {"heartbeat": "30m"}}, "heartbeat must be an object with the fields every"),
        ({"user": {"permissions": {"deny": "shell"}}}, 'permissions.deny is "shell", but it must be a list'),
        ({"user": {"baseUrl": "localhost:8080"}}, "starts with http:// or https://"),
        ({"user": {"baseUrl": "ftp://me:hunter2@host"}}, 'baseUrl is "ftp://…@host"'),
        ({"env": {"CONTEXT_WINDOW": "big"}}, 'CONTEXT_WINDOW is "big", but it must be a number of tokens'),
        ({"flags": {"reasoningEffort": "huge"}}, '--effort is "huge", but it must be one of low, medium'),
    ],
)
def test_invalid_value_names_the_source_the_field_and_the_format(load_sources, sources, message):
    with pytest.raises(UsageError) as raised:
        load_sources(**sources)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("document", "warning"),
    [
        ({"contextWindw": 1}, "unknown field contextWindw is ignored. The nearest is contextWindow."),
        ({"contextPruning": {"softTrim": {"maxchar": 1}}}, "The nearest is contextPruning.softTrim.maxChars."),
        ({"ttl": "5m"}, "The nearest is contextPruning.ttl."),
        ({"allowAll": True}, "unknown field allowAll"),
        ({"apiKey": "sk-not-to-be-shown"}, "Give a key in DEEPCTX_API_KEY"),
    ],
)
def test_unknown_field_warns_and_changes_nothing(load_sources, document, warning):
    loaded = load_sources(document | {"$schema": "x"})
    (actual_warning,) = loaded.warnings
    assert warning in actual_warning
    assert "sk-not" not in actual_warning
    assert loaded.settings == Settings(offline=True)


def test_names_and_choices_ignore_case(load_sources):
    loaded = load_sources({"Preset": "Copilot", "permissions": {"DENY": ["shell"]}})
    assert (loaded.settings.preset, loaded.settings.permissions.deny) == ("copilot", ("shell",))
    assert loaded.warnings[0].endswith("Preset is read as preset.")


@pytest.mark.parametrize(
    ("preset", "style", "mode"),
    [
        ("default", CompactionStyle(), "auto"),
        ("copilot", CompactionStyle(at_price_step=False, keep="new"), "off"),
        ("openclaw", CompactionStyle(at_price_step=False), "off"),
        (
            "deepcode",
            CompactionStyle(ratio=0.5, at_price_step=False, background=False, keep="third", as_transcript=True),
            "off",
        ),
    ],
)
def test_preset_sets_compaction_and_pruning(load_sources, preset, style, mode):
    settings = load_sources(env={"DEEPCTX_PRESET": preset, "OPENAI_API_KEY": "k"}).settings
    assert (settings.compaction, settings.context_pruning.mode, settings.heartbeat.every) == (style, mode, 0)


@pytest.mark.parametrize(("variable", "every"), [("ANTHROPIC_API_KEY", 1800), ("ANTHROPIC_AUTH_TOKEN", 3600)])
def test_openclaw_anthropic_defaults_fill_only_unset_fields(load_sources, variable, every):
    def load_timing(user):
        settings = load_sources({"preset": "openclaw"} | user, env={variable: "k"}).settings
        return settings.context_pruning.mode, settings.context_pruning.ttl, settings.heartbeat.every

    assert load_timing({}) == ("cache-ttl", 3600, every)
    assert load_timing({"contextPruning": {"ttl": 5}, "heartbeat": {"every": "0m"}}) == ("cache-ttl", 300, 0)


@pytest.mark.parametrize(
    ("fields", "window"),
    [
        ({"provider": "deepseek"}, 1_048_576),
        ({"provider": "openrouter", "model": "deepseek/deepseek-v4-pro"}, 1_048_576),
        ({"provider": "deepseek", "contextWindow": "64k"}, 65_536),
        ({"provider": "llamacpp", "model": "deepseek-v4-flash"}, None),
        ({"provider": "openai-compatible", "model": "other"}, None),
    ],
)
def test_deepcode_preset_sets_the_window(load_sources, fields, window):
    settings = load_sources({"preset": "deepcode"} | fields).settings
    assert (settings.context_window, settings.unknown_model_window) == (window, 262_144)


def test_project_settings_are_found_from_a_subdirectory_but_not_above_the_repository(load_sources, project):
    (project.parent / ".deepctx").mkdir()
    (project.parent / ".deepctx/settings.json").write_text('{"contextWindow": 1000}')
    assert load_sources().settings.context_window is None
    load_sources(project_file={"contextWindow": 2000})
    (project / "src").mkdir()
    assert load_settings(project / "src").settings.context_window == 2000


def test_users_file_is_never_read_as_a_project_file(load_sources, project):
    loaded = load_sources(project_file={"model": "mine"}, env={"DEEPCTX_HOME": str(project / ".deepctx")})
    assert (loaded.settings.model, loaded.untrusted) == ("mine", None)


def test_platform_directories_are_used_without_deepctx_home(home, monkeypatch):
    assert (paths.get_config_directory(), paths.get_data_directory(), paths.get_cache_directory()) == (
        home,
        home,
        home / "cache",
    )
    monkeypatch.delenv("DEEPCTX_HOME")
    for directory in (paths.get_config_directory(), paths.get_data_directory(), paths.get_cache_directory()):
        assert directory.name == "deepctx"
        assert home not in directory.parents
