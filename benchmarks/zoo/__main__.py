"""Fetches a network and prints the path of its ONNX file."""

import click

from benchmarks.zoo import NETWORKS


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(NETWORKS)))
def main(name: str) -> None:
    click.echo(NETWORKS[name].path())


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.zoo")
