"""gluonseg train"""

import argparse
from dataclasses import fields
from typing import Any

from gluonseg.cli import main
from gluonseg.cli.flags import add_options, get_explicit_options
from gluonseg.data import DataOptions
from gluonseg.options import format_arguments
from gluonseg.training import Run, TrainConfig, train
from gluonseg.training.planning.budget import get_process_start_time
from gluonseg.training.recipes import resolve_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, TrainConfig)
    parser.add_argument(
        "--eval", action="store_true", help="only score --resume, --model-zoo or this run's best model"
    )


def run(args: argparse.Namespace) -> int:
    options = get_explicit_options(args, TrainConfig)
    if args.eval:
        return main(["eval", *_format_eval_arguments(options)])
    train(started=get_process_start_time(), **options)
    return 0


def _format_eval_arguments(options: dict[str, Any]) -> list[str]:
    shared_names = {"dataset", "backend", "dtype", *(field.name for field in fields(DataOptions))}
    weights = (
        options.get("resume") or options.get("model_zoo") or Run.from_config(resolve_config(options)).best
    )
    device = options.get("devices", "" if options.get("cuda", True) else "cpu").split(",")[0] or None
    shared = {name: value for name, value in options.items() if name in shared_names}
    return format_arguments({"weights": weights, "device": device} | shared)
