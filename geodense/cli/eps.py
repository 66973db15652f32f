"""`geodense eps`: suggest DBSCAN's parameters for a file of points."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import geodense
from geodense.cli.console import run_command
from geodense.cli.options import (
    PATH_TYPE,
    execution_options,
    format_options,
    get_prefetch_path,
    group_option,
    metric_option,
    pop_read_options,
    reading_options,
    time_options,
    weights_option,
)
from geodense.cli.output import OutputPipeline
from geodense.typing import MetricName
lazy from geodense.cluster.tuning.sweep import Sweep
lazy from geodense.io import read_layer


@click.command("eps", short_help="Suggest eps and min_samples for DBSCAN.")
@click.argument("source", metavar="INPUT", type=PATH_TYPE)
@click.option("-o", "--output", type=PATH_TYPE, help="The table of the sweep, such as sweep.csv.")
@click.option(
    "--plot", type=PATH_TYPE, help="Plot the k-distances and the sweep: .png, .pdf or .svg."
)
@click.option(
    "--eps",
    metavar="DISTANCE",
    multiple=True,
    help="A value to evaluate, such as 100m; can be repeated.  [default: around the knee]",
)
@click.option(
    "--min-samples",
    type=int,
    multiple=True,
    help="A value to evaluate; can be repeated.  [default: 5, 10 and 20, times the mean weight]",
)
@click.option(
    "--noise",
    type=float,
    metavar="FRACTION",
    help="Suggest the eps for this fraction of noise, such as 0.1.",
)
@click.option("--mean", is_flag=True, help="Find the knee of the mean neighbour distance.")
@weights_option
@group_option("--by", help="Column of groups to cluster separately.")
@time_options
@click.option("--max-speed", metavar="SPEED", help="Exclude faster fixes, such as 0.5kt.")
@group_option("--track", help="Column of track or vehicle IDs.  [default: --by]")
@click.option("--speed", metavar="COLUMN", help="Column of reported speeds, for --max-speed.")
@click.option("--speed-unit", metavar="UNIT", help="Unit of --speed: kt, km/h, mph or m/s.")
@metric_option
@reading_options
@execution_options
def run_eps(
    source: Path,
    output: Path | None,
    plot: Path | None,
    eps: tuple[str, ...],
    min_samples: tuple[int, ...],
    noise: float | None,
    mean: bool,
    metric: MetricName,
    overwrite: bool,
    threads: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run DBSCAN on INPUT over a grid of parameters, and print the suggested command.

    \b
    geodense eps fixes.csv --plot eps.png
    geodense eps fixes.csv --min-samples 30 --noise 0.1
    geodense eps fixes.csv --time time --track vessel --max-speed 0.5kt
    """
    read_options = pop_read_options(options)
    with run_command(threads, get_prefetch_path(source)) as console:
        pipeline = OutputPipeline[Sweep](console, [source], overwrite=overwrite, as_json=as_json)
        pipeline.add_table(output, lambda sweep: sweep.table.astype({"eps": float}))
        pipeline.add_plot(plot, lambda sweep: sweep.plot_overview())
        console.start_step("Reading")
        layer = read_layer(source, **read_options)
        console.start_step("Sweeping the parameters")
        sweep = geodense.sweep(
            layer,
            eps or None,
            min_samples or None,
            noise=noise,
            mean=mean,
            metric=metric,
            crs=read_options["crs"],
            **options,
        )
        command, closing_lines = None, []
        if sweep.has_suggestion:
            command = _format_cluster_command(source, sweep, metric, options | read_options)
            closing_lines = [_format_suggestion(sweep), "", command]
        summary = {**sweep.summary(), "command": command}
        pipeline.write_and_report(
            sweep, summary, _format_summary(summary, sweep), closing_lines=closing_lines
        )


def _format_cluster_command(
    source: Path, sweep: Sweep, metric: MetricName, input_options: dict[str, Any]
) -> str:
    """Return the suggested `geodense cluster` command, quoted for a POSIX shell."""
    options = {
        "eps": repr(float(sweep.best["eps"])).removesuffix(".0") + (sweep.unit or ""),
        "min_samples": sweep.best["min_samples"],
        **input_options,
        "metric": None if metric == "auto" else metric,
    }
    input_path = f"./{source}" if str(source).startswith("-") else str(source)
    arguments = ["geodense", "cluster", input_path]
    time = options.pop("time")
    for column in time if isinstance(time, tuple) else [time]:  # --time is repeated, not a list
        arguments += format_options({"time": column})
    stem = re.sub(r"[*?\[\]]", "", source.stem)  # INPUT may be a glob
    output = f"{stem}-clusters.gpkg" if stem else "clusters.gpkg"
    return shlex.join([*arguments, *format_options(options), "-o", output])


def _format_summary(summary: dict[str, Any], sweep: Sweep) -> Iterator[str]:
    missing = f"; {summary['missing']:,} more without a location" if summary["missing"] else ""
    points = sweep.point_set
    if missing and any(v is not None for v in (points.weights, points.groups, points.times)):
        missing += ", weight, group or time"
    moving = f"; {summary['moving']:,} more are moving" if summary["moving"] else ""
    yield f"{summary['points']:,} points, {summary['metric']}{moving}{missing}"
    for min_samples, curve in sweep.curves.items():
        yield f"  min_samples {min_samples}: {curve.describe_knee()}"
    yield f"\n{sweep}\n"


def _format_suggestion(sweep: Sweep) -> str:
    best = sweep.best
    plural = "" if best["clusters"] == 1 else "s"
    return (
        f"Suggested: eps {best['eps']} and min_samples {best['min_samples']}, for "
        f"{best['clusters']:,} cluster{plural} and {best['noise']:.0%} noise."
    )
