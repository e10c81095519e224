"""Files of a model on the Hugging Face hub, or in a directory with the same layout."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gluonseg.errors import UserError
from gluonseg.weights.params import create_corruption_error

SHARD_INDEX_SUFFIX = ".index.json"
_SINGLE_FILE_NAMES = ("model.safetensors", "pytorch_model.bin")
WEIGHT_FILE_NAMES = (*_SINGLE_FILE_NAMES, *(name + SHARD_INDEX_SUFFIX for name in _SINGLE_FILE_NAMES))


class MissingFileError(UserError):
    """The directory or hub model exists but lacks the file."""


def fetch_model_weights(source: str, revision: str | None = None) -> Path:
    """Return the weights file of a directory or hub id, or its shard index with the shards beside it."""
    path = fetch_model_file(source, WEIGHT_FILE_NAMES, revision)
    if path.name.endswith(SHARD_INDEX_SUFFIX):
        for name in read_shard_names(path):
            fetch_model_file(source, [name], revision)
    return path


def read_shard_names(index_path: Path) -> list[str]:
    try:
        names = sorted(set(json.loads(index_path.read_bytes())["weight_map"].values()))
        if any(Path(name).name != name or name.endswith(SHARD_INDEX_SUFFIX) for name in names):
            raise ValueError("weight_map must name weights files in the same directory")
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise create_corruption_error(index_path, repr(error)) from None
    return names


def fetch_model_file(source: str, names: Sequence[str], revision: str | None = None) -> Path:
    """Return the first of ``names`` that a directory or hub id has. The cache is used if possible."""
    missing_error = MissingFileError(
        f"{source} has no {' or '.join(names)}. Pass the output of save_pretrained."
    )
    if Path(source).is_dir():
        for name in names:
            if (Path(source) / name).is_file():
                return Path(source) / name
        raise missing_error

    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = {name: try_to_load_from_cache(source, name, revision=revision) for name in names}
        for path in cached.values():
            if isinstance(path, str):
                return Path(path)
        for name in names:
            if cached[name] is None:  # Any other value records that the file is absent.
                with suppress(errors.RemoteEntryNotFoundError):
                    return Path(hf_hub_download(source, name, revision=revision))
    except Exception as error:  # The client's errors have no common base class.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"{source} is not a directory, and could not be fetched from the Hugging Face hub ({cause}). "
            "Check the name and the connection, or pass a directory that contains the model's files."
        ) from None
    raise missing_error


def get_revision(path: Path) -> str | None:
    """Return the commit that a file in the hub's cache belongs to."""
    return path.parent.name if path.parent.parent.name == "snapshots" else None
