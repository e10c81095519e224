"""Trained models, loaded from a card, a checkpoint, or another library's file, directory or hub id."""

import difflib
import re
from dataclasses import replace
from pathlib import Path

from gluonseg.data import get_named_label_map
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.model_zoo.build import create_uninitialized_model
from gluonseg.model_zoo.model import SegModel
from gluonseg.model_zoo.parameters import Contexts, set_parameters
from gluonseg.model_zoo.pretrained.cards import get_cards
from gluonseg.model_zoo.pretrained.converters import identify_model
from gluonseg.model_zoo.pretrained.segformer_converter import read_segformer
from gluonseg.model_zoo.serialization import match_model_tensors, resolve_parameters
from gluonseg.model_zoo.spec import Spec
from gluonseg.weights.checkpoint import HEADER_KEY, decode_checkpoint
from gluonseg.weights.hub import WEIGHT_FILE_NAMES
from gluonseg.weights.tensors import read_tensors

_HUB_ID_PATTERN = re.compile(r"(?!.*\.(params|pth?|bin|safetensors|onnx)$)\w[\w.-]*/[\w.-]+")


def load_model(
    name_or_path: PathLike, ctx: Contexts = None, aux: bool | None = None, root: PathLike | None = None
) -> SegModel:
    """Return a trained model. ``aux`` adds or drops the auxiliary head. Downloads are stored in ``root``."""
    name = str(name_or_path)
    card = None if Path(name).is_file() else get_cards().get(name)
    source = card.fetch_weights(root) if card else _resolve_source(name)
    label_map = get_named_label_map(card.dataset) if card else None

    def create_model(spec: Spec) -> SegModel:
        return create_uninitialized_model(spec if aux is None else replace(spec, aux=aux))

    if not Path(source).is_file():
        spec, tensors, renames = read_segformer(source, label_map)
        model = create_model(spec)
    elif HEADER_KEY not in (tensors := read_tensors(source)):
        spec, tensors, renames = identify_model(tensors, source, label_map)
        model = create_model(spec)
    else:
        checkpoint = decode_checkpoint(tensors, source)
        try:
            spec = Spec.from_dict(checkpoint.spec)
            # Bundled files may predate padding, and their cards are scored with it.
            model = create_model(spec.upgrade_conventions() if card else spec)
        except UserError as error:
            raise UserError(f"{source}: {error}") from None
        tensors, renames = resolve_parameters(model, checkpoint, source), ()
        model.info = checkpoint.info
    set_parameters(model, match_model_tensors(model, tensors, renames, name), ctx)
    return model


def _resolve_source(name: str) -> str:
    """Return the file, transformers directory or hub id that ``name`` refers to."""
    path = Path(name).expanduser()
    if path.name in (*WEIGHT_FILE_NAMES, "config.json") and path.with_name("config.json").is_file():
        return str(path.parent)
    if (path / "checkpoint.params").is_file():
        raise UserError(f"{name} is a run directory. Pass its model_best.params or its checkpoint.params.")
    if path.exists():
        return str(path)
    if _HUB_ID_PATTERN.fullmatch(name) and not path.parent.exists():
        return name
    hint = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, get_cards(), n=1))
    raise UserError(
        f"{name} is neither a file nor a pretrained model's name.{hint} `gluonseg zoo` lists the names."
    )
