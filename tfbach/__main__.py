"""`python -m tfbach`."""

from tfbach.cli.app import main

main()
