"""The `dcf` command. Commands import the library when they run, so that help is immediate."""

import logging
import sys

import click

from dcf import __version__
from dcf.cli import bench, data, demo, experiments, jobs, models, ranking
from dcf.errors import DcfError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="dcf")
def cli() -> None:
    """Distributed, out-of-core collaborative filtering. Try `dcf demo`."""


for module in (bench, data, demo, experiments, jobs, models, ranking):
    for command in module.COMMANDS:
        cli.add_command(command)


def main() -> None:
    logger = logging.getLogger("dcf")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        cli(prog_name="dcf")
    except (DcfError, OSError) as error:
        sys.exit(f"dcf: error: {error}")
    except MemoryError:
        sys.exit("dcf: error: out of memory; set --memory to what is really free")
