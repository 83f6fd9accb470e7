import sys

from dill_learn._cli import main

if __name__ == "__main__":
    sys.exit(main())
