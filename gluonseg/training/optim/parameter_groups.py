"""Which parameters are trained, with which update rule and at which relative rate."""

from collections.abc import Mapping

from gluonseg.backends.base import ParameterGroup, Parameters, UpdateRule
from gluonseg.errors import UserError
from gluonseg.model_zoo import SegModel
from gluonseg.options import format_option
from gluonseg.training.config import TrainConfig
from gluonseg.training.optim.update_rules import SGD, Adam, Muon, Nesterov, RMSProp

_MOMENTUM_RULES = {"sgd": SGD, "nag": Nesterov, "rmsprop": RMSProp}


def get_learning_rate_factors(model: SegModel, config: TrainConfig) -> dict[str, float]:
    """Return the multiple of ``config.lr`` for each parameter and running statistic that is not frozen."""
    stages = model.backbone.stages()
    if config.freeze_stages > len(stages):
        raise UserError(
            f"{format_option('freeze_stages', config.freeze_stages)}: "
            f"{config.backbone} has {len(stages)} stages."
        )
    stage_indices = {
        parameter: index
        for index, stage in enumerate(stages)
        for block in stage
        for parameter in block.collect_params().values()
    }
    frozen_stage_count = len(stages) if config.freeze_backbone else config.freeze_stages
    factors = {}
    for name, parameter in model.named_parameters().items():
        if (index := stage_indices.get(parameter)) is None:
            factors[name] = config.head_lr_factor
        elif index >= frozen_stage_count and not (config.freeze_bn and _is_running_statistic(name)):
            factors[name] = config.layer_decay ** (len(stages) - 1 - index)
    return factors


def create_parameter_groups(
    parameters: Parameters, learning_rate_factors: Mapping[str, float], config: TrainConfig
) -> list[ParameterGroup]:
    names_by_setting: dict[tuple[UpdateRule, float], list[str]] = {}
    for name, factor in learning_rate_factors.items():
        if not _is_running_statistic(name):
            names_by_setting.setdefault((_select_rule(name, parameters, config), factor), []).append(name)
    return [ParameterGroup(tuple(names), *setting) for setting, names in names_by_setting.items()]


def _select_rule(name: str, parameters: Parameters, config: TrainConfig) -> UpdateRule:
    shape, weight_decay = parameters[name].shape, config.weight_decay or 0.0
    if len(shape) == 1 and not config.bias_decay:
        weight_decay = 0.0
    if config.optimizer in _MOMENTUM_RULES:
        return _MOMENTUM_RULES[config.optimizer](weight_decay, config.momentum)
    if config.optimizer == "adam":
        return Adam(weight_decay)
    if config.optimizer == "muon" and _is_hidden_kernel(name, parameters, config):
        return Muon(weight_decay, config.momentum)
    return Adam(decoupled_decay=weight_decay if len(shape) > 1 else 0.0)


def _is_hidden_kernel(name: str, parameters: Parameters, config: TrainConfig) -> bool:
    """Return whether ``name`` is a dense kernel that starts from random weights, and is no classifier."""
    shape = parameters[name].shape
    if len(shape) != 4 or shape[1] == 1:
        return False
    if config.is_full_resolution:
        return "classifier" not in name
    # In the other heads only the classifiers have a bias.
    return not name.startswith("backbone.") and name.removesuffix("weight") + "bias" not in parameters


def _is_running_statistic(name: str) -> bool:
    return name.endswith(("running_mean", "running_var"))
