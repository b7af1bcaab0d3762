"""Generates the screenshots in assets/ from the real app and tools, with a scripted model on a small project."""

import asyncio
import io
import os
import re
import sys
import tempfile
from contextlib import asynccontextmanager, chdir
from pathlib import Path

from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme

from deepctx.permissions.approval import ApprovalResponse
from deepctx.providers.base import Prices
from deepctx.tui.theme import get_palette
from tests.support.agent import ScriptedModel, make_agent, make_tool_call, make_tool_reply
from tests.support.clock import FakeClock
from tests.support.screen import open_screen

ASSETS = Path(__file__).parent.parent / "assets"
SVG = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg" xml:space="preserve">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""

AREAS = ("orders", "carts", "payments", "invoices", "refunds", "shipping", "reviews", "coupons", "stock", "reports")
CHECK = '    if not tokens.is_valid(request.headers.get("X-Token")):\n        raise Forbidden()\n'
DECORATOR = """def needs_token(view):
    @wraps(view)
    def checked(request, *arguments):
        if not tokens.is_valid(request.headers.get("X-Token")):
            raise Forbidden()
        return view(request, *arguments)

    return checked
"""
STEPS = ("Find every token check", "Write the decorator", "Move the views over", "Check that all compiles")
SURVEY_POINTS = """- Read eight of the ten view modules.
- Webhook handlers are signed instead, and must stay without a token check.
- An expired token gets a 403 today, although the clients expect a 401."""
ANSWER = """The checks now live in **one decorator**, and `orders.py` uses it:

```python
@needs_token
def orders_0(request, key):
    return store.load("orders", key).page(0)
```

The other views follow the same pattern, so I will move them next."""


def format_summary(title, done):
    return f"""# {title}

## Goals
Move the token checks out of the views, with **no change** to the public API.

## Work done
{done}

## Technical details
- Each view repeats the same two lines, which raise `Forbidden`.
- The token comes from the `X-Token` header.

## Important files
- `views/*.py`: the views
- `auth.py`: where the decorator goes

## Next steps
1. Write `needs_token` and move the views over.
2. Check that everything compiles.
"""


def write_project(directory):
    (directory / ".git").mkdir(parents=True)
    (directory / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (directory / "AGENTS.md").write_text("Keep views thin: logic belongs in the store.\n" * 30)
    (directory / "views").mkdir()
    for rank, area in enumerate(AREAS):
        view = 'def {0}_{1}(request, key):\n{2}    return store.load("{0}", key).page({1})\n\n\n'
        views = (view.format(area, number, CHECK) for number in range(60 + rank * 37 % 110))
        (directory / f"views/{area}.py").write_text("".join(views))


def make_plan_call(done):
    statuses = ["done"] * done + ["active"] + ["pending"] * len(STEPS)
    return make_tool_call("plan", items=[{"text": text, "status": statuses[n]} for n, text in enumerate(STEPS)])


def make_read_replies(*areas):
    return [make_tool_reply(make_tool_call("read", path=f"views/{area}.py")) for area in areas]


async def approve_once(request):
    return ApprovalResponse("once")


@asynccontextmanager
async def open_example_session(size, theme="dark"):
    """A session with two checkpoints, a pin, a plan, a dropped result and an edit."""
    clock = FakeClock()
    model = ScriptedModel(window=65_536, name="scripted", prices=Prices(1, 5, 0.1, 1))
    with tempfile.TemporaryDirectory() as root:
        os.environ.update(DEEPCTX_HOME=f"{root}/home", DEEPCTX_OFFLINE="1")
        project = Path(root, "shop")
        write_project(project)
        with chdir(project):
            agent = make_agent(
                project,
                model,
                clock=clock,
                provider="openai-compatible",
                approval_handler=approve_once,
                contextPruning={"mode": "off"},
            )
            async with open_screen(agent, size=size) as screen:
                screen.app.theme = f"deepctx-{theme}"

                async def run_turn(request, *replies, summary_text=""):
                    model.replies.extend(replies)
                    await screen.run_turn(request)
                    clock.advance(420 if summary_text else 4)
                    if summary_text:
                        model.summaries.append(summary_text)
                        agent.start_compaction()
                        await agent.wait_until_idle()

                agent.rename_session("Move the token checks")
                agent.editor.pin("Never change the public API.")
                survey = format_summary("Survey of the token checks", SURVEY_POINTS)
                await run_turn(
                    "Where do we check tokens?",
                    make_tool_reply(make_plan_call(0)),
                    *make_read_replies(*AREAS[:8]),
                    "In every view.",
                    summary_text=survey,
                )
                design = format_summary(
                    "Design of the decorator", "- Read all ten view modules.\n- Settled on one decorator."
                )
                await run_turn(
                    "Could one decorator do it?", *make_read_replies(*AREAS[3:]), "Yes.", summary_text=design
                )
                await run_turn(
                    "Are there exceptions?",
                    *make_read_replies("invoices", "refunds"),
                    make_tool_reply(make_tool_call("bash", command="grep -n is_valid views/stock.py")),
                    make_tool_reply(make_tool_call("grep", pattern="Forbidden", path="views")),
                    "None: every view has the very same check.",
                )
                agent.editor.drop(
                    next(
                        row.id
                        for row in agent.metrics.get_inventory()
                        if "invoices" in row.label and row.kind == "result"
                    )
                )
                start = "def orders_0(request, key):\n"
                await run_turn(
                    "Move the token checks out of the views",
                    make_tool_reply(make_tool_call("write", path="auth.py", content=DECORATOR), make_plan_call(2)),
                    *make_read_replies("orders", "shipping", "invoices"),
                    make_tool_reply(
                        make_tool_call(
                            "edit",
                            path="views/orders.py",
                            old_string=start + CHECK,
                            new_string=f"@needs_token\n{start}",
                        )
                    ),
                    make_tool_reply(make_tool_call("bash", command="grep -c needs_token views/orders.py")),
                    ANSWER,
                )
                await screen.wait_for_text("move them next")
                yield screen


async def export_svg(screen):
    screen.app.main_screen.refresh_panels()
    await screen.pilot.pause(0.2)
    colors = get_palette(screen.app)
    console = Console(width=screen.app.size.width, file=io.StringIO(), record=True, color_system="truecolor")
    console.print(Segments(segment for line in screen.strips for segment in (*line, Segment.line())))
    theme = TerminalTheme(
        *(tuple(bytes.fromhex(color[1:])) for color in (colors.background, colors.text)), [(0, 0, 0)] * 8
    )
    svg = console.export_svg(title="deepctx", theme=theme, code_format=SVG, unique_id="t", font_aspect_ratio=0.602)
    return re.sub(r' clip-path="[^"]*"|<defs>.*</defs>\n', "", svg, flags=re.DOTALL)


async def main(directory):
    directory.mkdir(exist_ok=True)
    async with open_example_session((130, 39)) as screen:
        await screen.type_text("Good. Do the rest, then run the tests")
        (directory / "screen.svg").write_text(await export_svg(screen))
        await screen.press("f2", "down")
        (directory / "inspector.svg").write_text(await export_svg(screen))
        await screen.press("escape", "f3")
        (directory / "checkpoints.svg").write_text(await export_svg(screen))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]).resolve() if sys.argv[1:] else ASSETS))
