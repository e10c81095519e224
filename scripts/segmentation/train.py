"""``gluonseg train`` with the flags of GluonCV's train.py."""

import sys

from gluonseg.cli import main
from gluonseg.utils.scripts import translate_train_arguments

if __name__ == "__main__":
    sys.exit(main(translate_train_arguments(sys.argv[1:])))
