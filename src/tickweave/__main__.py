"""Lets `python -m tickweave` stand for the command."""

from ._cli import main

if __name__ == "__main__":
    main()
