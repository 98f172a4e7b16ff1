"""The shipped configs."""

import re
from pathlib import Path

from reachlearn.errors import InputError, suggest

_PACKAGE = Path(__file__).parent
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def titles() -> dict[str, str]:
    """Each config's name, and the comment that it starts with."""
    files = sorted(FOLDER.glob("*.yaml"), key=lambda file: file.stem)
    return {file.stem: file.read_text("utf-8").partition("\n")[0].removeprefix("# ") for file in files}


def write(name: str, folder: Path, force: bool) -> list[Path]:
    """Copy a config with the files beside it that it mentions, the config first."""
    name = name.removesuffix(".yaml")
    if name not in titles():
        raise InputError(f"there is no shipped config '{name}'. {suggest(name, titles())}")
    config = FOLDER / f"{name}.yaml"
    words = set(re.findall(r"[\w.-]+\.\w+", config.read_text("utf-8")))
    sources = [config, *(file for file in sorted(FOLDER.iterdir()) if file.name in words and file != config)]
    for source in sources:
        target = folder / source.name
        if target.exists() and target.read_bytes() != source.read_bytes() and not force:
            raise InputError(f"{target} exists; move it away, or replace it with --force")
    for source in sources:
        (folder / source.name).write_bytes(source.read_bytes())
    return [folder / source.name for source in sources]
