"""`python -m ctensor`."""

import sys

from ctensor._cli import main

if __name__ == "__main__":
    sys.exit(main())
