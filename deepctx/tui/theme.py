"""The two color schemes, as Textual themes for the stylesheet and as palettes for widgets that render lines."""

from typing import Any, NamedTuple

from textual.app import App
from textual.theme import Theme


class Palette(NamedTuple):
    """Hex colors. Each text color except `faint` has a contrast ratio of at least 4.5 against `background`."""

    name: str
    dark: bool
    background: str
    surface: str  # background of code blocks and the user's messages
    highlight: str  # background of the row under the cursor
    selection: str  # background of selected text
    text: str
    muted: str
    faint: str  # rules, borders and empty cells: never text
    accent: str
    success: str
    warning: str
    error: str
    violet: str  # compaction and checkpoints
    teal: str
    orange: str
    pink: str
    added: str  # backgrounds of diff lines
    removed: str


DARK = Palette(
    name="deepctx-dark", dark=True,
    background="#14161b", surface="#1e2128", highlight="#2f333d", selection="#33467c",
    text="#d9dde5", muted="#8d95a5", faint="#454c5a",
    accent="#7aa7ff", success="#8fd18a", warning="#e8c170", error="#f47f87",
    violet="#bb9af7", teal="#5fcfc6", orange="#f5a36b", pink="#f08fc8",
    added="#18301f", removed="#3a1d22",
)  # fmt: skip
LIGHT = Palette(
    name="deepctx-light", dark=False,
    background="#fcfcfa", surface="#f0f0ed", highlight="#dfe5f2", selection="#bfd3f8",
    text="#24292f", muted="#5f6773", faint="#b9bec7",
    accent="#2358c5", success="#1c7526", warning="#8a6100", error="#c8231f",
    violet="#7440c9", teal="#08736f", orange="#ad4e08", pink="#b02a7c",
    added="#ddf4df", removed="#fde3e3",
)  # fmt: skip


def get_palette(app: App[Any]) -> Palette:
    """Return the palette of the app's current theme."""
    return DARK if app.current_theme.dark else LIGHT


def get_theme_name(setting: str) -> str:
    """Return the registered Textual theme for the `theme` setting, "dark" or "light"."""
    return f"deepctx-{setting}"


def _create_theme(palette: Palette) -> Theme:
    """Define Textual's own variables, and also $muted, $faint, $highlight and $violet."""
    return Theme(
        name=palette.name,
        dark=palette.dark,
        primary=palette.accent,
        accent=palette.accent,
        secondary=palette.violet,
        success=palette.success,
        warning=palette.warning,
        error=palette.error,
        foreground=palette.text,
        background=palette.background,
        surface=palette.surface,
        panel=palette.highlight,
        variables={
            "muted": palette.muted,
            "faint": palette.faint,
            "highlight": palette.highlight,
            "violet": palette.violet,
            "text-muted": palette.muted,
            "border": palette.accent,
            "border-blurred": palette.faint,
            "scrollbar": palette.faint,
            "scrollbar-hover": palette.muted,
            "scrollbar-active": palette.accent,
            "scrollbar-background": palette.background,
            "scrollbar-background-hover": palette.background,
            "scrollbar-background-active": palette.background,
            "input-selection-background": palette.selection,
            "screen-selection-background": palette.selection,
            "screen-selection-foreground": palette.text,
        },
    )


THEMES = (_create_theme(DARK), _create_theme(LIGHT))
