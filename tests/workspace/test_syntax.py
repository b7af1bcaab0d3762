import pytest

from deepctx.workspace.syntax import find_new_syntax_error


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("a.py", "a = 1\nb = '\\d'\n", "a = 1\nb = (\n"),
        ("a.json", '{"a": 1}', '{"a": 1\n"b": 2}'),
        ("a.toml", "a = 1\n", "a = 1\na = 2\n"),
        ("a.js", "f(<a/>)\n", "f();\nlet = = 1;\n"),
        ("a.ts", "let a: number = 1\n", "f();\nlet a: = 1;\n"),
        ("a.tsx", "let a: B = <c/>\n", "f();\nlet a: = 1;\n"),
        ("a.go", "package a\n", "package a\nfunc f( {}\n"),
        ("a.rs", "fn f() {}\n", "fn f() {}\nfn g( {}\n"),
        ("A.java", "class A {}\n", "class A {\nint a = ; }\n"),
        ("a.sh", "echo a\n", "echo a\necho $(b\n"),
    ],
)
def test_only_an_error_that_the_change_introduced_is_reported(name, valid, invalid):
    assert f"Syntax error at {name}:2," in find_new_syntax_error(name, valid, invalid)
    assert f"{name}:2," in find_new_syntax_error(name, None, invalid)
    assert find_new_syntax_error(name, invalid, f"{invalid}\n") is None
    assert find_new_syntax_error(name, None, valid) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [("tsconfig.json", "{ // note\n}"), ("a.py", "1+" * 20_000 + "1"), ("a", "(")],
    ids=["comments", "nesting", "unknown"],
)
def test_text_that_the_parser_cannot_judge_is_not_reported(name, text):
    assert find_new_syntax_error(name, None, text) is None
