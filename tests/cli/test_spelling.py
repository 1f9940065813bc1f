"""Python callers are told keywords, and the command line's users are told flags."""

import re
from pathlib import Path

import pytest

import hashldl
from hashldl import cli, datasets
from hashldl.cli.spelling import with_flags

PACKAGE = Path(hashldl.__file__).parent
LIBRARY = "".join(
    path.read_text("utf-8") for path in PACKAGE.glob("*/*.py") if path.parent.name != "cli"
)
VOTES = "a,b,label_x,label_y\n" + "1,2,3,4\n5,6,7,9\n"


@pytest.mark.parametrize(
    ("text", "options", "keyword", "flag"),
    [
        (VOTES, {}, "`hashldl.datasets.normalize`", "with --normalize"),
        (VOTES, {"labels": "joy"}, "`labels` 'joy' matches no", "--labels 'joy' matches no"),
        ("a,b,c,d\n" + VOTES, {}, "`TextFormat(skip_rows=1)` if", "--skip-rows 1 if"),
        (VOTES.replace("6", "$6"), {}, "out with `ignore`", "out with --ignore"),
        (VOTES.replace("6", '"1,234"'), {}, "`TextFormat(decimal=',')`", "--decimal ,"),
    ],
)
def test_each_caller_is_told_its_own_spelling(text, options, keyword, flag, tmp_path, capsys):
    (path := tmp_path / "data.csv").write_text(text)
    with pytest.raises(ValueError, match=re.escape(keyword)):
        datasets.read(path, **options)
    flags = [f"--{name}={value}" for name, value in options.items()]
    assert cli.run(["train", str(path), *flags, "-o", str(tmp_path / "model.hldl")]) == 1
    message = capsys.readouterr().err
    assert flag in message
    assert "`" not in message


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`TextFormat(totals_row=False)` keeps it", "--no-totals-row keeps it"),
        ("with `TextFormat(encoding=...)`, such as", "with --encoding, such as"),
        ("n_bits must be from 1", "--bits must be from 1"),
        ("`id_column` 'n_bits' matches no column", "--id 'n_bits' matches no column"),
        ("it has: `price`, labels", "it has: `price`, labels"),
    ],
)
def test_keywords_become_flags(message, expected):
    assert with_flags(message) == expected


def test_the_library_names_no_flag():
    assert re.findall(r"--[a-z]+", LIBRARY) == []
