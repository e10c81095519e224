"""Parsing annotation files safely, and turning malformed content into a UserError."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from gluonseg.errors import UserError

MAX_FILE_SIZE = 1 << 30
_HEAD_SIZE = 8192
_MAX_TITLE_ROWS = 20


@contextmanager
def convert_parse_errors(subject: object) -> Iterator[None]:
    """Re-raise any error that malformed content causes as a UserError about ``subject``."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except Exception as error:  # A document may hold any type at any position.
        if isinstance(error, KeyError):
            cause = f"the field {error} is missing"
        elif isinstance(error, json.JSONDecodeError):
            cause = f"invalid JSON ({error})"
        elif isinstance(error, TypeError | AttributeError | IndexError):
            cause = f"a value has the wrong type or length ({error})"
        else:
            cause = " ".join(str(error).split())
        raise UserError(f"{subject} cannot be read: {cause[:300].rstrip('.')}.") from error


def normalize_key(key: str) -> str:
    """Return a column or attribute name without letter case and punctuation."""
    return re.sub(r"[\W_]", "", key.casefold())


class Document:
    """A candidate annotation file. Each view of it is computed at most once, for all formats."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def head(self) -> str:
        """The beginning of the text, by which a format recognises its files."""
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(_HEAD_SIZE)

    @cached_property
    def json_value(self) -> Any:
        return json.loads(self._read_bytes())

    @property
    def json(self) -> dict[str, Any]:
        """The top-level JSON object. It is empty if the file holds another JSON type."""
        return self.json_value if isinstance(self.json_value, dict) else {}

    def read_text(self) -> str:
        try:
            return self._read_bytes().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError("it is not UTF-8 text; save it as UTF-8") from None

    def read_xml(self) -> Any:
        """Return the root element. Entity declarations and external references are refused."""
        from defusedxml import DefusedXmlException, ElementTree

        try:
            return ElementTree.fromstring(self._read_bytes().lstrip())
        except DefusedXmlException:
            raise ValueError("it declares an entity, which is unsafe to expand") from None

    def read_yaml(self) -> dict[str, Any]:
        """Return the top-level mapping. Every scalar stays a string, and no tag constructs an object."""
        import yaml

        content = yaml.load(self.read_text(), yaml.BaseLoader)
        return content if isinstance(content, dict) else {}

    def find_header(self, required_column: str) -> tuple[int, str] | None:
        """Return the line index and delimiter of a table's header, whose keys match ``required_column``."""
        for index, line in enumerate(self.head.split("\n")[:_MAX_TITLE_ROWS]):
            delimiter = max(",;\t|", key=line.count)
            keys = list(map(normalize_key, line.split(delimiter)))
            if sum(map(bool, keys)) > 1 and any(re.fullmatch(required_column, key) for key in keys):
                return index, delimiter
        return None

    def read_table[Row](
        self, columns: Mapping[str, str], parse_row: Callable[[dict[str, str]], Row]
    ) -> list[Row]:
        """Apply ``parse_row`` to each row, given as a mapping from the names in ``columns`` to cells.

        The values of ``columns`` are patterns for header keys, whose alternatives are in order of preference.
        The first pattern identifies the header. Columns that the table lacks are absent from the rows.
        """
        header_index, delimiter = self.find_header(next(iter(columns.values()))) or (0, ",")
        csv.field_size_limit(MAX_FILE_SIZE)
        lines = islice(io.StringIO(self.read_text(), newline=None), header_index, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        header = next(reader)
        keys = list(map(normalize_key, header))
        indices = {
            name: keys.index(matches[0])
            for name, pattern in columns.items()
            if (matches := [key for key in pattern.split("|") if key in keys])
        }
        rows = []
        for cells in reader:
            if cells != header and any(map(str.strip, cells)):
                with convert_parse_errors(f"Line {header_index + reader.line_num} of {self.path}"):
                    if any(map(str.strip, cells[len(header) :])):
                        raise ValueError(f"it has {len(cells)} cells, and the header has {len(header)}")
                    cells += [""] * len(header)
                    rows.append(parse_row({name: cells[index].strip() for name, index in indices.items()}))
        return rows

    def _read_bytes(self) -> bytes:
        if self.path.stat().st_size > MAX_FILE_SIZE:
            raise ValueError(f"it exceeds the limit of {MAX_FILE_SIZE >> 30} GB for an annotation file")
        return self.path.read_bytes()
