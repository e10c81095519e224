"""gluonseg eval"""

import argparse
import json
import shlex

from gluonseg.cli.flags import add_options, get_explicit_options
from gluonseg.cli.output import print_scores
from gluonseg.data import DataOptions
from gluonseg.errors import UserError
from gluonseg.inference import LoadOptions
from gluonseg.inference.evaluation.datasets import EvaluationJob
from gluonseg.inference.evaluation.report_file import check_report_path, write_marked_report
from gluonseg.inference.options import InferenceOptions
from gluonseg.inference.run_directory import get_run_path
from gluonseg.report import Examples, write_report
from gluonseg.runtime.logging import logger

OPTION_CLASSES = (InferenceOptions, LoadOptions, DataOptions)
# Flags of GluonCV's scripts. The checkpoint determines what the first kind would set.
_FLAGS_WITHOUT_EFFECT = """--backbone --aux --aux-weight --syncbn --eval --workers --batch-size
--train-split --epochs --optimizer --lr --warmup-epochs --momentum --weight-decay --kvstore --seed --no-val
--test-batch-size --no-pretrained-base""".split()  # noqa: SIM905
_EQUIVALENTS = {
    "--crop-size": "--tile --tile-size SIDE",
    "--ngpus": "--device gpu:0 or --device cpu",
    "--quantized": "--int8",
    "--pretrained": "--weights with a name from `gluonseg zoo`",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weights", "--resume", "--model-zoo", help="a zoo name, a checkpoint or a run")
    parser.add_argument("--dataset", default="pascal_voc", help="a named data set or a directory")
    parser.add_argument("--split", default="val", help="the split to score (default: val)")
    parser.add_argument(
        "--only", default="*", metavar="PATTERN", help="score only images whose names match, such as '2007_*'"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON, also for each image")
    parser.add_argument("--report", metavar="FILE.html", help="also write a report")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that is not an eval report")
    parser.add_argument("--model", help="with --checkname and no --weights: score that run's best model")
    parser.add_argument("--checkname", default="default", help="see --model")
    parser.add_argument("--no-cuda", dest="device", action="store_const", const="cpu", help="--device cpu")
    for options in OPTION_CLASSES:
        add_options(parser, options)
    for flag in (*_FLAGS_WITHOUT_EFFECT, *_EQUIVALENTS):
        parser.add_argument(flag, dest=flag, nargs="?", default=argparse.SUPPRESS, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> None:
    for flag, equivalent in _EQUIVALENTS.items():
        if flag in args:
            raise UserError(f"{flag} is not a flag of eval. Use {equivalent}.")
    if flags := [flag for flag in _FLAGS_WITHOUT_EFFECT if flag in args]:
        logger.info(f"These flags have no effect on eval: {' '.join(flags)}")
    if not (args.weights or args.model):
        raise UserError("Name the model to score with --weights, or a run with --model and --checkname.")
    if args.report:
        check_report_path(args.report, args.overwrite)
    weights = args.weights or get_run_path("runs", args.dataset, args.model, args.checkname)
    options = {
        name: value for kind in OPTION_CLASSES for name, value in get_explicit_options(args, kind).items()
    }
    job = EvaluationJob(weights, args.dataset, args.split, args.only, options)
    evaluation = job.run(Examples(len(job.segmenter.classes)) if args.report else None)
    if args.json:
        print(json.dumps(evaluation.to_dict(), indent=2, allow_nan=False))
    else:
        print_scores(evaluation.scores, as_json=False)
    if args.report:
        with write_marked_report(args.report) as path:
            write_report(
                path,
                title=f"{weights} on {args.dataset} ({args.split})",
                label_map=job.segmenter.label_map,
                command=shlex.join(["gluonseg", "eval", *args.argv]),
                confusion=evaluation.confusion,
                boundary=evaluation.boundary,
                examples=evaluation.examples,
            )
