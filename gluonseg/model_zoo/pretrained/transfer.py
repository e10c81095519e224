"""Initialisation of one model from the weights of another."""

from dataclasses import replace

from gluonseg.errors import UserError
from gluonseg.model_zoo.build import create_numbered_label_map, create_uninitialized_model
from gluonseg.model_zoo.input_bands import adapt_input_weights
from gluonseg.model_zoo.model import SegModel
from gluonseg.model_zoo.parameters import get_parameter_arrays, get_parameter_shapes, set_parameters
from gluonseg.model_zoo.spec import Spec
from gluonseg.options import format_option


def transfer_weights(source: SegModel, target: SegModel) -> str:
    """Copy each parameter that has the same shape and meaning in ``target``, and return a summary."""
    arrays, shapes = get_parameter_arrays(source), get_parameter_shapes(target)
    old, new = source.spec, target.spec
    notes = []
    if old.band_count != new.band_count:
        notes.append(f"the input layers are adapted from {old.band_count} to {new.band_count} bands")
        for name in _find_resized_parameters(source, replace(old, preprocessing=new.preprocessing)):
            arrays[name] = adapt_input_weights(arrays[name], new.band_count)
    compatible = {name for name, shape in shapes.items() if name in arrays and arrays[name].shape == shape}
    backbone_names = {name for name in shapes if name.startswith("backbone.")}
    if (old.backbone, old.mit) != (new.backbone, new.mit) or not backbone_names <= compatible:
        raise UserError(
            f"The weights of {old.model} on {old.backbone} do not fit the backbone of {new.model} on "
            f"{new.backbone}. Use {format_option('model', old.model)} "
            f"{format_option('backbone', old.backbone)}, or other weights."
        )
    if type(source.head) is type(target.head):
        target.set_conventions(old.feature_depths, new.pad_input)
    else:
        compatible = {name for name in compatible if not name.startswith("head.")}
    classifier_names = set()
    if list(old.label_map.classes) != list(new.label_map.classes):
        notes.append("the classifiers are new because the classes differ")
        other_spec = replace(new, label_map=create_numbered_label_map(new.nclass + 1))
        classifier_names = _find_resized_parameters(target, other_spec)
    copied = compatible - classifier_names
    set_parameters(target, {name: arrays[name] for name in copied})

    for prefix, description in (("head.", "head"), ("auxlayer.", "auxiliary head")):
        names = {name for name in shapes if name.startswith(prefix)} - classifier_names
        if names - copied:
            notes.append(f"{'part of ' if names & copied else ''}the {description} is new")
    amount = "all" if len(copied) == len(shapes) else f"{len(copied)} of"
    summary = f"Copied {amount} {len(shapes)} tensors from {old.model} on {old.backbone}"
    return "; ".join([summary, *notes]) + "."


def _find_resized_parameters(model: SegModel, other_spec: Spec) -> set[str]:
    """Return the names of the parameters of ``model`` that have another shape under ``other_spec``."""
    other_shapes = get_parameter_shapes(create_uninitialized_model(other_spec))
    return {name for name, shape in get_parameter_shapes(model).items() if other_shapes.get(name) != shape}
