"""deepctx's directories: the platform's standard ones, or all under DEEPCTX_HOME."""

import os
from pathlib import Path

lazy import platformdirs

_APPLICATION_NAME = "deepctx"


def get_config_directory() -> Path:
    """Return the directory of the files that the user edits, and of stored keys."""
    return _get_home_override() or platformdirs.user_config_path(_APPLICATION_NAME)


def get_data_directory() -> Path:
    """Return the directory of sessions and other state."""
    return _get_home_override() or platformdirs.user_data_path(_APPLICATION_NAME)


def get_cache_directory() -> Path:
    """Return the directory of files that can be regenerated."""
    home = _get_home_override()
    return home / "cache" if home else platformdirs.user_cache_path(_APPLICATION_NAME)


def get_pasted_images_directory() -> Path:
    """Return the directory where Ctrl+V saves the clipboard's image."""
    return get_cache_directory() / "pasted"


def get_user_settings_path() -> Path:
    """Return the path of the settings file that applies to every project."""
    return get_config_directory() / "settings.json"


def get_claude_directory() -> Path:
    """Return the directory of the user's files for Claude Code, which deepctx only reads."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")


def _get_home_override() -> Path | None:
    home = os.environ.get("DEEPCTX_HOME")
    return Path(home).expanduser().absolute() if home else None
