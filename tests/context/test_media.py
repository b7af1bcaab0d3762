import pytest

from deepctx.context.carryover import build_carryover
from deepctx.context.carryover_format import format_carryover
from deepctx.context.pruning.media import plan_media_pruning
from deepctx.session.entries import Image
from deepctx.session.markers import IMAGE_REMOVED, MEDIA_REMOVED
from tests.support.log import InMemoryLog

IMAGES = (Image("image/png", "AAAA", 100, 100),)


def prune_after_turns(log, count):
    for _ in range(count):
        log.add_answer()
        log.add_user_message()
    return log.add_entry(plan_media_pruning(log.budget))


def test_images_stay_for_the_current_turn_and_three_before_it():
    log = InMemoryLog()
    request = log.add_user_message("Look.", images=IMAGES)
    read = log.add_step("Image.", "read", images=IMAGES)
    assert prune_after_turns(log, 3) is None
    assert prune_after_turns(log, 1)
    assert not any(item.has_images for item in log.context.items)
    assert (log.get_item_text(request), log.get_item_text(read)) == (
        f"Look.\n{IMAGE_REMOVED}",
        f"Image.\n{IMAGE_REMOVED}",
    )
    assert plan_media_pruning(log.budget) is None


def test_the_steps_of_one_turn_are_not_turns():
    log = InMemoryLog()
    log.add_user_message("Look.", images=IMAGES)
    for _ in range(10):
        log.add_step()
    assert plan_media_pruning(log.budget) is None


@pytest.mark.parametrize(
    "reference", ["[media attached: /tmp/a.png (image/png)]", "[Image: source: /tmp/a.png]", "media://inbound/a1.png"]
)
def test_old_references_to_media_are_replaced_once(reference):
    log = InMemoryLog()
    request = log.add_user_message(f"See {reference} here")
    prune_after_turns(log, 4)
    assert log.get_item_text(request) == f"See {MEDIA_REMOVED} here"
    assert plan_media_pruning(log.budget) is None


def test_a_compaction_does_not_bring_a_removed_reference_back():
    log = InMemoryLog()
    log.add_user_message("See media://inbound/a1.png here")
    prune_after_turns(log, 4)
    assert f"See {MEDIA_REMOVED} here" in format_carryover(build_carryover(log.budget, len(log.logged_entries), 10_000))
