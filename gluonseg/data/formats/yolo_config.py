"""The class names and splits of YOLO labels, from ``data.yaml`` or a list of names."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from gluonseg.data.formats.common.classes import parse_class_name
from gluonseg.data.formats.common.documents import Document, convert_parse_errors
from gluonseg.data.formats.common.matching import ImageIndex
from gluonseg.data.naming import SPLIT_ALIASES
from gluonseg.errors import UserError

NAME_LIST = re.compile(r"(_?classes|labels|obj|_darknet)\.(txt|names|labels)", re.I)


class YoloConfig:
    """The configuration files of one data set. Each applies to the label files below its directory."""

    def __init__(self, files: Sequence[Path], images: ImageIndex) -> None:
        self.paths: list[Path] = []
        self._images = images
        self._names: dict[Path, dict[int, str] | UserError] = {}
        self._splits: dict[Path, str] = {}
        """The split of each directory or image that a ``data.yaml`` names."""
        name_lists = [path for path in files if NAME_LIST.fullmatch(path.name)]
        yaml_files = [path for path in files if path.suffix.lower() in (".yaml", ".yml")]
        # Within a directory, a later file takes precedence.
        for path in name_lists + sorted(
            yaml_files, key=lambda path: path.stem.lower() in ("data", "dataset")
        ):
            try:
                with convert_parse_errors(path):
                    if names := self._read_file(Document(path)):
                        self._names[path.parent] = names
                        self.paths.append(path)
            except UserError as error:
                self._names[path.parent] = error

    def get_names(self, label_path: Path) -> dict[int, str] | None:
        """Return the name of each class id. A single configuration applies wherever it is."""
        names = (
            next(iter(self._names.values()))
            if len(self._names) == 1
            else _find_nearest(self._names, label_path)
        )
        if isinstance(names, UserError):
            raise UserError(str(names))
        return names

    def get_split(self, image: Path) -> str | None:
        return self._splits.get(image) or _find_nearest(self._splits, image)

    def _read_file(self, document: Document) -> dict[int, str]:
        if NAME_LIST.fullmatch(document.path.name):
            return dict(enumerate(filter(None, map(str.strip, document.read_text().splitlines()))))
        if not re.search(r"(?i)\bnames\b", document.head):
            return {}
        content = {key.lower(): value for key, value in document.read_yaml().items()}
        if not (names := content.get("names")):
            return {}
        if "kpt_shape" in content:
            raise ValueError("it has a kpt_shape, so the labels are key points and not polygons")
        if isinstance(names, str):
            raise ValueError(f"names is {names[:40]!r}, expected a list or a mapping from ids")
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        if not all(isinstance(name, str) for _, name in pairs):
            raise ValueError("names holds a nested list or mapping")
        self._read_splits(document.path.parent, content)
        return dict(sorted((int(class_id), parse_class_name(name)) for class_id, name in pairs))

    def _read_splits(self, directory: Path, content: dict[str, Any]) -> None:
        entries = {SPLIT_ALIASES[key]: value for key, value in content.items() if key in SPLIT_ALIASES}
        # A source that serves several splits belongs to train, then to val.
        for split in ("test", "val", "train"):
            value = entries.get(split, [])
            for entry in value if isinstance(value, list) else [value]:
                source = _resolve_path(directory, content.get("path"), entry)
                if source and source.is_dir():
                    self._splits[source] = split
                elif source:
                    for line in filter(str.strip, Document(source).read_text().splitlines()):
                        self._splits |= dict.fromkeys(self._images.find(line, source), split)


def _resolve_path(directory: Path, base: Any, entry: Any) -> Path | None:
    """Return the longest tail of ``base/entry`` that exists in ``directory``. Its head is often stale."""
    if not isinstance(entry, str) or entry.strip() in ("", "null", "~"):
        return None
    path = PureWindowsPath(base if isinstance(base, str) else "", entry.strip())
    parts = [part for part in path.parts if part not in ("..", path.anchor)]
    return next(
        filter(Path.exists, (directory.joinpath(*parts[start:]) for start in range(len(parts)))), None
    )


def _find_nearest[Value](values: dict[Path, Value], path: Path) -> Value | None:
    """Return the value for the closest ancestor of ``path`` among the directories that key ``values``."""
    return next((values[parent] for parent in path.parents if parent in values), None) if values else None
