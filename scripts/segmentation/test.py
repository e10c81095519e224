"""``gluonseg eval`` with the flags of GluonCV's test.py."""

import sys

from gluonseg.cli import main
from gluonseg.utils.scripts import translate_test_arguments

if __name__ == "__main__" and (arguments := translate_test_arguments(sys.argv[1:])):
    sys.exit(main(arguments))
