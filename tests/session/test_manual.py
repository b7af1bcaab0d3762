"""docs/session-format.md lists exactly the entry types and fields that the code has."""

from typing import get_args

from deepctx.session.entries import AnyEntry, EntryPart
from tests.support.manual import read_table

COMMON_FIELDS = ("id", "at")


def read_documented_fields(heading):
    return {name: tuple(fields) for (name,), fields, _ in read_table("session-format.md", heading)}


def test_every_entry_is_documented_with_its_fields():
    documented = {tag: COMMON_FIELDS + fields for tag, fields in read_documented_fields("Entries").items()}
    entry_types = get_args(AnyEntry)
    assert documented == {cls.__struct_config__.tag: cls.__struct_encode_fields__ for cls in entry_types}


def test_every_part_is_documented_with_its_fields():
    expected = {cls.__name__: cls.__struct_encode_fields__ for cls in EntryPart.__subclasses__()}
    assert read_documented_fields("Parts of entries") == expected
