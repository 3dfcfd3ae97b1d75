"""Parses the command line, and turns a user's mistake into one message and exit status 2."""

import io
import sys
import time
from collections.abc import Sequence

import tyro

from marl_robots import __version__
from marl_robots.cli.commands import COMMANDS
from marl_robots.cli.options import Command
from marl_robots.cli.overrides import split_overrides
from marl_robots.core.errors import UserError, unknown_name

DESCRIPTION = "Train teams of robots in MuJoCo, and export one controller for each."
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    began = time.monotonic()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        others, overrides = split_overrides(sys.argv[1:] if arguments is None else arguments)
        if others == ["--version"]:
            print(__version__)
            return
        command: Command = tyro.extras.subcommand_cli_from_dict(
            dict(COMMANDS),
            prog="marl-robots",
            description=DESCRIPTION,
            args=others or ["--help"],
            config=(tyro.conf.FlagCreatePairsOff,),
        )
        for section in overrides:
            if section not in command.SECTIONS:
                raise unknown_name(f"section for `{others[0]}`", section, command.SECTIONS)
        command.execute(overrides, began)
    except UserError as error:
        _stop(f"Error: {error}", 2)
    except OSError as error:
        if error.filename is None:
            raise
        _stop(f"Error: cannot use {error.filename}: {error.strerror}. Check the path.", 2)
    except KeyboardInterrupt as interrupt:
        _stop(str(interrupt) or "Stopped.", INTERRUPTED)


def _stop(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
