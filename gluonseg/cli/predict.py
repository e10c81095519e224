"""gluonseg predict"""

import argparse

from gluonseg.cli.flags import add_options, parse_options
from gluonseg.inference import DEFAULT_WEIGHTS, LoadOptions, OutputOptions, PredictOptions, predict_files
from gluonseg.inference.int8 import read_calibration_images
from gluonseg.inference.loading import load_segmenter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="FILE|DIRECTORY", help="images, TIFF stacks or videos")
    parser.add_argument("-o", "--output", required=True, metavar="DIRECTORY", help="the output directory")
    parser.add_argument(
        "--weights", default=DEFAULT_WEIGHTS, help="a zoo name, a checkpoint or a run (default: %(default)s)"
    )
    for options in (PredictOptions, OutputOptions, LoadOptions):
        add_options(parser, options)


def run(args: argparse.Namespace) -> int:
    options, output_options = parse_options(args, PredictOptions), parse_options(args, OutputOptions)
    segmenter = load_segmenter(
        args.weights,
        parse_options(args, LoadOptions),
        lambda segmenter: read_calibration_images(segmenter, args.inputs, options.bands),
    )
    return 2 if predict_files(segmenter, args.inputs, args.output, options, output_options) else 0
