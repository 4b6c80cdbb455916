"""`python -m bayesnb` is `bayesnb`."""

from bayesnb.cli import main

if __name__ == "__main__":
    main(prog_name="bayesnb")
