"""Set everything up and run the tests. Arguments go to pytest."""

import sys

from environment import run_python

run_python("-m", "pytest", *sys.argv[1:])
