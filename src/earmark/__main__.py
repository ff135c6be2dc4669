"""``python -m earmark`` is the `earmark` command."""

from earmark.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
