"""``gluonseg score``"""

import argparse

from gluonseg.cli.flags import add_options, parse_options
from gluonseg.cli.output import print_scores
from gluonseg.data.scoring import ScoreOptions, score_directories
from gluonseg.runtime.logging import logger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-g", "--truth", required=True, metavar="DIRECTORY", help="true masks, or a data set")
    parser.add_argument("-p", "--predictions", required=True, metavar="DIRECTORY", help="predicted masks")
    parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    add_options(parser, ScoreOptions)


def run(args: argparse.Namespace) -> None:
    report = score_directories(args.truth, args.predictions, parse_options(args, ScoreOptions))
    logger.info(report.describe())
    print_scores(report.scores, args.json)
