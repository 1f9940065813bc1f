import tomllib
from pathlib import Path

import hashldl


def test_import_linter_protects_every_private_module():
    settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    contracts = settings["tool"]["importlinter"]["contracts"]
    protected = {name for each in contracts for name in each.get("protected_modules", ())}
    private = Path(hashldl.__file__).parent.glob("*/_[a-z]*.py")
    assert {f"hashldl.{path.parent.name}.{path.stem}" for path in private} == protected
