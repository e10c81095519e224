"""SegFormer as transformers saves it: config.json, weights, and optionally preprocessor_config.json."""

import json
import re
from dataclasses import fields, replace
from typing import Any

from gluonseg.data import LabelMap
from gluonseg.data.readers.masks import IGNORE
from gluonseg.data.transforms.band_statistics import convert_lists_to_tuples
from gluonseg.data.transforms.preprocessing import Preprocessing
from gluonseg.errors import UserError
from gluonseg.model_zoo.backbones.mit import MIT_CONFIGS, MitConfig, MixTransformer
from gluonseg.model_zoo.pretrained.converters import ConvertedModel, check_class_count
from gluonseg.model_zoo.spec import PARSE_ERRORS, Spec
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.weights.hub import MissingFileError, fetch_model_file, fetch_model_weights
from gluonseg.weights.tensors import read_tensors

_RENAMES = (
    (r"^decode_head\.linear_(?:c|projections)\.(\d+)\.proj", r"head.projections.\1"),
    (r"^decode_head\.linear_fuse\.weight", "head.fuse"),
    (r"^decode_head\.batch_norm", "head.norm"),
    (r"^decode_head\.", "head."),
    *MixTransformer.renames,
    (r"^levels\.", "backbone.levels."),
)


def read_segformer(source: str, label_map: LabelMap | None) -> ConvertedModel:
    """Return the model in a directory or under a hub id."""
    try:
        config = _read_json(source, "config.json")
        if config.get("model_type") != "segformer" or config.get("hidden_act", "gelu") != "gelu":
            raise UserError(
                f"{source} contains a {config.get('model_type')!r} model. Of transformers' segmentation "
                "models, gluonseg reads SegFormer (with GELU) only."
            )
        try:
            processor = _read_json(source, "preprocessor_config.json")
        except MissingFileError:
            processor = {}
        mit_config = MitConfig(
            **{field.name: config[field.name] for field in fields(MitConfig) if field.name in config}
        )
        name = next((name for name in MIT_CONFIGS if MIT_CONFIGS[name] == mit_config), None)
        tensors = read_tensors(fetch_model_weights(source))
        if "decode_head.classifier.bias" not in tensors:
            raise UserError(
                f"{source} contains an encoder without a segmentation head. To train one, pass it as "
                f"{format_option('backbone_weights')}, with {format_option('model', 'segformer')} "
                f"{format_option('backbone', name or 'mit_b0')}."
            )
        nclass = tensors["decode_head.classifier.bias"].size
        check_class_count(nclass, source)
        spec = Spec(
            "segformer",
            name or "mit_b0",
            label_map or _create_label_map(config, processor, nclass),
            preprocessing=_create_preprocessing(processor, source),
            mit=None if name else mit_config,
            head_width=tensors["decode_head.batch_norm.bias"].size,
            pad_input=False,
        )
    except UserError:
        raise
    except PARSE_ERRORS as error:
        raise UserError(f"{source} is not a valid SegFormer model: {error!r}.") from None
    return ConvertedModel(spec, tensors, _RENAMES)


def _read_json(source: str, name: str) -> dict[str, Any]:
    return convert_lists_to_tuples(json.loads(fetch_model_file(source, [name]).read_bytes()))


def _create_label_map(config: dict[str, Any], processor: dict[str, Any], nclass: int) -> LabelMap:
    # Some configs count their labels from 1, so only the order is trusted.
    labels = sorted((int(index), str(name)) for index, name in (config.get("id2label") or {}).items())
    names = [name for _, name in labels] if len(labels) == nclass else [f"LABEL_{i}" for i in range(nclass)]
    label_map = replace(LabelMap.of_classes(names), named=not re.fullmatch(r"LABEL_\d+", names[0]))
    if processor.get("do_reduce_labels") or processor.get("reduce_labels"):
        values = {255: IGNORE, 0: IGNORE} | {index + 1: index for index in range(nclass)}
        return replace(label_map, values=tuple(values.items()))
    return label_map


def _create_preprocessing(processor: dict[str, Any], source: str) -> Preprocessing:
    default = Preprocessing()
    mean, std = processor.get("image_mean", default.mean), processor.get("image_std", default.std)
    if not processor.get("do_normalize", True):
        mean, std = 0, 1
    scale = 255 * processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 255
    values: dict[str, Any] = {
        key: [number / scale for number in (value if isinstance(value, tuple) else [value] * 3)]
        for key, value in (("mean", mean), ("std", std))
    }
    if processor.get("do_resize", True):
        values |= _parse_size(processor.get("size", 512), source)
    return Preprocessing.from_dict(values)


def _parse_size(size: Any, source: str) -> dict[str, Any]:
    """Return the ``resize`` and ``size`` of a processor's integer, pair or dictionary."""
    if isinstance(size, dict):
        for key, mode in (("shortest_edge", "short"), ("longest_edge", "long")):
            if size.get(key):
                return {"resize": mode, "size": size[key]}
        size = size["height"], size["width"]
    height, width = size if isinstance(size, tuple) else (size, size)
    if height == width:
        return {"resize": "square", "size": height}
    logger.info(
        f"{source} specifies the size {width}x{height}. "
        f"Images keep their aspect ratio, with short side {min(height, width)}."
    )
    return {"resize": "short", "size": min(height, width)}
