import pytest

from hashldl import cli


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = cli.run(arguments)
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return out

    return run


@pytest.fixture
def refused(capsys):
    def refused(*arguments):
        status = cli.run(arguments)
        lines = capsys.readouterr().err.splitlines()
        assert status != 0
        assert len(lines) == 1
        assert lines[0].startswith("error: ")
        return lines[0]

    return refused
