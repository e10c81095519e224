"""The classes that join a backbone and its heads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mxnet.gluon import HybridBlock, Parameter

from gluonseg.backends.mxnet.cpu import OptimizedBlock
from gluonseg.backends.mxnet.internals import clear_cached_graph, get_named_parameters
from gluonseg.files import PathLike
from gluonseg.model_zoo.backbones import Backbone
from gluonseg.model_zoo.backbones.pretrained_weights import get_backbone
from gluonseg.model_zoo.heads.fcn import FCNHead
from gluonseg.model_zoo.parameters import Contexts, get_parameter_arrays, set_parameters
from gluonseg.model_zoo.serialization import match_model_tensors, resolve_parameters, save_model
from gluonseg.model_zoo.spec import Spec
from gluonseg.nn.resize import crop_like, pad_to_multiple, resize_like
from gluonseg.weights.checkpoint import HEADER_KEY, decode_checkpoint
from gluonseg.weights.params import read_params


class SegBaseModel(HybridBlock):
    """A pretrained backbone, for subclasses that add heads. A ``Backbone`` instance is used unchanged."""

    def __init__(
        self,
        nclass: int,
        aux: bool,
        backbone: str | Backbone = "resnet50",
        pretrained_base: bool | str = True,
        ctx: Contexts = None,
    ) -> None:
        super().__init__()
        self.nclass, self.aux = nclass, aux
        self.backbone = (
            get_backbone(backbone, pretrained_base, ctx) if isinstance(backbone, str) else backbone
        )

    def base_forward(self, x: Any) -> tuple[Any, Any]:
        """Return the backbone's last two feature maps: c3 and c4 of a ResNet."""
        *_, c3, c4 = self.backbone(x)
        return c3, c4

    def evaluate(self, x: Any) -> Any:
        """Return the main head's logits."""
        return self(x)[0]

    demo = predict = evaluate

    def named_parameters(self) -> dict[str, Parameter]:
        """Return the parameters under their checkpoint names, such as ``backbone.conv1.weight``."""
        return get_named_parameters(self)


class SegModel(SegBaseModel, OptimizedBlock):
    """The model that a ``Spec`` describes, uninitialised. ``build_model`` and ``load_model`` set its weights.

    A call takes normalised NCHW images and returns a tuple of logits of their size, the main head's first.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec.nclass, spec.aux, spec.create_backbone())
        self.spec = spec
        self.classes = spec.label_map.classes
        self.info: dict[str, Any] = {}
        features = self.backbone.features
        self.head = spec.create_head(features)
        self.auxlayer = FCNHead(features[:-1], spec.nclass, spec.head_bias) if spec.aux else None
        self.hybridize()
        for head in self.heads():
            head.collect_params().setattr("lr_mult", 10)  # Only a Gluon Trainer reads this.
            # Heads are still traced as part of the model. Called alone, they would warn of unused inputs.
            head.hybridize(False)

    def heads(self) -> list[HybridBlock]:
        return [self.head] if self.auxlayer is None else [self.head, self.auxlayer]

    def decode(self, F: Any, image: Any, features: Sequence[Any]) -> list[Any]:
        """Return each head's logits at its own resolution. Features that no head uses may be None."""
        return [head(image, *features) for head in self.heads()]

    def hybrid_forward(self, F: Any, image: Any) -> tuple[Any, ...]:
        multiple = self.spec.input_multiple
        padded = pad_to_multiple(F, image, multiple) if multiple > 1 else image
        outputs = [
            resize_like(F, logits, padded, self.spec.align_corners)
            for logits in self.decode(F, padded, self.backbone(padded))
        ]
        return tuple(crop_like(F, logits, image) if multiple > 1 else logits for logits in outputs)

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        # A hybridised block would return a list.
        return tuple(super().__call__(*args))

    def set_conventions(self, feature_depths: tuple[int, ...] | None, pad_input: bool) -> None:
        """Change the ``Spec`` fields that loaded weights depend on and that affect no parameter's shape."""
        self.spec = replace(self.spec, feature_depths=feature_depths, pad_input=pad_input)
        self.backbone.feature_depths = feature_depths
        for block in (self.backbone, self):
            clear_cached_graph(block)

    def save_parameters(self, filename: PathLike, deduplicate: bool = False) -> None:
        """Write a checkpoint, which every command can read."""
        save_model(self, filename)

    def load_parameters(
        self,
        filename: PathLike,
        ctx: Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        **cast_options: Any,
    ) -> None:
        """Load a checkpoint, or else Gluon's plain file of named arrays."""
        arrays = read_params(filename)
        if HEADER_KEY not in arrays:
            return super().load_parameters(str(filename), ctx, allow_missing, ignore_extra, **cast_options)
        checkpoint = decode_checkpoint(arrays, filename)
        arrays, source = resolve_parameters(self, checkpoint, filename), Spec.from_dict(checkpoint.spec)
        if allow_missing:
            arrays = get_parameter_arrays(self) | arrays
        if ignore_extra:
            arrays = {name: arrays[name] for name in self.named_parameters() if name in arrays}
        set_parameters(self, match_model_tensors(self, arrays, (), filename), ctx)
        if source.backbone == self.spec.backbone:
            self.set_conventions(source.feature_depths, source.pad_input)
        if ctx is not None:
            self.collect_params().reset_ctx(ctx)
