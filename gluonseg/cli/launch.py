"""gluonseg launch"""

import argparse

from gluonseg.cli.flags import add_options, get_explicit_options, parse_options
from gluonseg.training import TrainConfig
from gluonseg.training.launch import LaunchOptions, launch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_options(parser, LaunchOptions)
    add_options(parser, TrainConfig)


def run(args: argparse.Namespace) -> int:
    return launch(parse_options(args, LaunchOptions), get_explicit_options(args, TrainConfig))
