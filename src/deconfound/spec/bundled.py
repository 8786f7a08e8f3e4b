"""The specs that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_INSTALLED = _PACKAGE / "bundled"


def bundled_specs() -> dict[str, Path]:
    """By name. A wheel carries them inside the package; a checkout has them in specs/."""
    folder = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parents[1] / "specs"
    return {path.stem: path for path in sorted(folder.rglob("*.yaml"))}


def base_folder(spec: Path) -> Path:
    """What a spec's relative paths start from. Installed specs look for data/ in the current folder."""
    folder = spec.resolve().parent
    return Path.cwd() / "specs" / folder.relative_to(_INSTALLED) if folder.is_relative_to(_INSTALLED) else folder
