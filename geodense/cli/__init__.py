"""The `geodense` command. Its modules import the library lazily, so that `--help` is fast."""

import click

from geodense.cli.cluster import run_cluster
from geodense.cli.density import run_density
from geodense.cli.eps import run_eps
from geodense.cli.hotspots import run_hotspots
from geodense.cli.risk import run_risk
from geodense.cli.stays import run_stays
from geodense.cli.wind import run_wind


@click.group(
    commands=[run_cluster, run_density, run_eps, run_risk, run_wind, run_stays, run_hotspots],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="geodense-toolkit")
def main() -> None:
    """Cluster geographic points, map their density and assess hurricane risk.

    \b
    geodense cluster fixes.csv --eps 100m --min-samples 30 -o places.gpkg
    """
