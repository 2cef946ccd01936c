"""`python -m warm_snorkel.cli`, the same as `warm`."""

from warm_snorkel.cli import main

if __name__ == "__main__":
    main()
