"""Translation of the flags of GluonCV's ``train.py`` and ``test.py`` to ``gluonseg`` command lines."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gluonseg.data.catalog.named_datasets import get_canonical_name
from gluonseg.errors import UserError
from gluonseg.options import format_arguments, format_flag, use_flag_syntax
from gluonseg.runtime.logging import logger
from gluonseg.utils.deployment import measure_throughput, write_calibrated_checkpoint

_REFUSED_TRAIN_FLAGS = {
    "--save-dir": "A run's directory is RUNS_DIR/DATASET/MODEL/CHECKNAME: give --runs-dir and --checkname.",
    "--logging-file": "The run's metrics.jsonl is its log. To keep the messages too, append `2> train.log`.",
    "--log-interval": "Each validation logs a row: give --val-every.",
}
_REFUSED_TEST_FLAGS = dict.fromkeys(
    ["--height", "--width"], "Models take any size. To resize the images, give --base-size or --scale."
)
# GluonCV 0.2's test.py shared train.py's parser, so users pass it their training flags.
_INEFFECTIVE_TEST_OPTIONS = """workers train_split aux_weight epochs test_batch_size optimizer lr
warmup_epochs momentum weight_decay kvstore seed"""
_INEFFECTIVE_TEST_SWITCHES = "aux syncbn no_val no_pretrained_base"
_NAME_SUFFIXES = {"pascal_voc": "voc", "pascal_aug": "voc", "ade20k": "ade"}


def translate_train_arguments(argv: Sequence[str]) -> list[str]:
    """Return the arguments of ``gluonseg``, or exit with status 2 and name our equivalent."""
    parser = _create_parser("train.py", "train")
    parser.add_argument("--model-zoo", help="start from this pretrained model")
    parser.add_argument("--pretrained", action="store_true", help="implied by --model-zoo")
    parser.add_argument("--no-wd", action="store_true", help="the same as --no-bias-decay")
    parser.add_argument("--start_epoch", type=int, default=0, help="only 0: --resume restores the epoch")
    parser.add_argument("--mode", choices=["hybrid"], help="models are always hybridised")
    args, other_arguments = _parse_arguments(parser, argv, _REFUSED_TRAIN_FLAGS)
    if args.pretrained and not args.model_zoo:
        parser.error("--pretrained needs --model-zoo NAME. The backbone is pretrained by default.")
    if args.start_epoch:
        parser.error(
            f"--start_epoch {args.start_epoch} is not supported. --resume RUN/checkpoint.params continues at "
            "the run's own step. From other weights, give the remaining --epochs and a lower --lr."
        )
    options = {"model_zoo": args.model_zoo, "bias_decay": False if args.no_wd else None}
    return ["train", *format_arguments(options), *other_arguments]


def translate_test_arguments(argv: Sequence[str]) -> list[str] | None:
    """Return the arguments of ``gluonseg``, or run --benchmark or --calibration and return None."""
    parser = _create_test_parser()
    args, other_arguments = _parse_arguments(parser, argv, _REFUSED_TEST_FLAGS)
    if flags := _find_ineffective_flags(args):
        logger.info(
            f"{', '.join(flags)}: no effect. The checkpoint defines the model, and images are not cropped."
        )
    with use_flag_syntax():
        try:
            weights = _resolve_weights(args)
            device = None if args.ngpus is None else "gpu:0" if args.ngpus else "cpu"
            if args.benchmark or args.calibration:
                if unsupported := other_arguments + format_arguments({"crop_size": args.crop_size}):
                    raise UserError(f"--benchmark and --calibration do not take {shlex.join(unsupported)}.")
                _run_deployment_job(args, weights, device)
                return None
        except (UserError, OSError) as error:
            parser.exit(2, f"test.py: error: {error}\n")
    options = {
        "weights": weights,
        "model": None if weights else args.model,
        "dataset": args.dataset,
        "data_root": args.data_root,
        "device": device,
        "int8": args.quantized or None,
        "tile": None if args.crop_size is None else True,
        "tile_size": args.crop_size,
    }
    arguments = ["eval", *format_arguments(options), *other_arguments]
    logger.info(shlex.join(["gluonseg", *arguments]))
    return arguments


def _create_parser(script: str, command: str) -> argparse.ArgumentParser:
    description = f"GluonCV's {script}. It also takes the flags of `gluonseg {command}`, which follow."
    return argparse.ArgumentParser(script, description=description, add_help=False, allow_abbrev=False)


def _create_test_parser() -> argparse.ArgumentParser:
    parser = _create_parser("test.py", "eval")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--weights", "--resume", "--model-zoo", help="a zoo name, a checkpoint or a run")
    source.add_argument("--model-prefix", help="with --deploy: the checkpoint, without .params")
    parser.add_argument("--deploy", action="store_true", help="load the checkpoint that --calibration wrote")
    parser.add_argument("--pretrained", action="store_true", help="load the zoo's MODEL_BACKBONE_DATASET")
    parser.add_argument("--model", help="with --pretrained (default: fcn), or with --checkname")
    parser.add_argument("--backbone", help="with --pretrained (default: resnet101)")
    parser.add_argument("--dataset", default="pascal_voc", help="a named data set or a directory")
    parser.add_argument("--data-root", help="the parent directory of the named data sets")
    parser.add_argument("--eval", action="store_true", help="score the val split, which is the default")
    parser.add_argument("--mode", choices=["val", "testval"], help="both score whole images")
    parser.add_argument("--crop-size", type=int, help="the same as --tile --tile-size")
    parser.add_argument("--ngpus", type=int, help="0 is the CPU; any other number is the first GPU")
    parser.add_argument("--quantized", action="store_true", help="the same as --int8")
    job = parser.add_mutually_exclusive_group()
    job.add_argument("--benchmark", action="store_true", help="time predictions on random images")
    job.add_argument("--calibration", action="store_true", help="write an int8 checkpoint to model/")
    for flag, help_text in {
        "--batch-size": "images per iteration or calibration batch (default: 16)",
        "--image-shape": "the side of --benchmark's images (default: 480)",
        "--num-iterations": "for --benchmark (default: 100)",
        "--num-calib-batches": "for --calibration (default: 5)",
    }.items():
        parser.add_argument(flag, type=_parse_positive_integer, metavar="N", help=help_text)
    parser.add_argument("--calib-mode", choices=["naive"], help="ranges come from minima and maxima")
    parser.add_argument("--quantized-dtype", choices=["auto"], help="uint8 after a ReLU, else int8")
    for names, action in ((_INEFFECTIVE_TEST_OPTIONS, "store"), (_INEFFECTIVE_TEST_SWITCHES, "store_true")):
        for name in names.split():
            parser.add_argument(format_flag(name), action=action, help=argparse.SUPPRESS)
    return parser


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


def _parse_arguments(
    parser: argparse.ArgumentParser, argv: Sequence[str], refused_flags: dict[str, str]
) -> tuple[Any, list[str]]:
    args, other_arguments = parser.parse_known_args(argv)
    for argument in other_arguments:
        if (flag := argument.partition("=")[0]) in refused_flags:
            parser.error(f"{flag} is not supported. {refused_flags[flag]}")
    if {"-h", "--help"} & set(other_arguments):
        print(parser.format_help())
    return args, other_arguments


def _find_ineffective_flags(args: argparse.Namespace) -> list[str]:
    has_weights = args.weights or args.deploy
    is_effective = {
        **dict.fromkeys(f"mode {_INEFFECTIVE_TEST_OPTIONS} {_INEFFECTIVE_TEST_SWITCHES}".split(), False),
        "model": not has_weights,
        "backbone": not has_weights and (args.pretrained or args.calibration),
        "batch_size": args.benchmark or args.calibration,
        **dict.fromkeys(["image_shape", "num_iterations"], args.benchmark),
        **dict.fromkeys(["num_calib_batches", "calib_mode", "quantized_dtype"], args.calibration),
    }
    return [
        format_flag(name) for name, value in vars(args).items() if value and not is_effective.get(name, True)
    ]


def _resolve_weights(args: argparse.Namespace) -> str | None:
    if args.deploy != bool(args.model_prefix):
        raise UserError("--deploy and --model-prefix need each other.")
    if args.deploy and not Path(f"{args.model_prefix}.params").is_file():
        raise UserError(
            f"--deploy needs {args.model_prefix}.params, which --calibration writes. A -symbol.json pair "
            "cannot be scored: give the checkpoint that it was exported from with --resume."
        )
    if args.deploy:
        return f"{args.model_prefix}.params"
    if args.weights or not (args.pretrained or args.calibration):
        return args.weights
    dataset = get_canonical_name(args.dataset) or args.dataset
    return f"{args.model or 'fcn'}_{args.backbone or 'resnet101'}_{_NAME_SUFFIXES.get(dataset, dataset)}"


def _run_deployment_job(args: argparse.Namespace, weights: str | None, device: str | None) -> None:
    if not weights:
        raise UserError("--benchmark needs --pretrained, --model-zoo or --resume.")
    batch_size = args.batch_size or 16
    if args.benchmark:
        image_count, side = batch_size * (args.num_iterations or 100), args.image_shape or 480
        rate = measure_throughput(weights, side, image_count, args.quantized, device)
        print(f"{rate:.2f} images per second, over {image_count} images of {side}x{side}")
    else:
        path = Path("model", f"{Path(weights).stem}-quantized-naive.params")
        image_count = batch_size * (args.num_calib_batches or 5)
        write_calibrated_checkpoint(weights, args.dataset, args.data_root, image_count, path)
        logger.info(f"Wrote {path}. Score it with --quantized --deploy --model-prefix {path.with_suffix('')}")
