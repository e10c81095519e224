"""gluonseg doctor"""

import argparse

from gluonseg.runtime.doctor import diagnose_installation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The exit status is 1 if there is a problem."


def run(args: argparse.Namespace) -> int:
    diagnosis = diagnose_installation()
    print(diagnosis)
    return int(bool(diagnosis.problems))
