"""`geodense cluster`: cluster the points of a file or of a Parquet dataset."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

import geodense
from geodense.cli.console import run_command
from geodense.cli.dask import open_client, select_read_arguments
from geodense.cli.options import (
    PATH_TYPE,
    create_choice,
    execution_options,
    format_flag,
    get_prefetch_path,
    group_option,
    metric_option,
    plot_option,
    pop_read_options,
    reading_options,
    reject_in_memory_options,
    scheduler_option,
    time_options,
    weights_option,
)
from geodense.cli.output import OutputPipeline, plot_columns_option, tiles_option
from geodense.typing import BorderRule, HullType
lazy from geodense.io import read_layer

_TIME_OPTIONS = (
    "time",
    "time_eps",
    "max_speed",
    "track",
    "max_gap",
    "speed",
    "speed_unit",
    "date_order",
)
#: The options that each method accepts. A key is the name of a function in `geodense`.
_METHOD_OPTIONS = {
    "dbscan": ("eps", "min_samples", "border", "weights", "by", *_TIME_OPTIONS),
    "hdbscan": ("min_cluster_size", "min_samples", "weights", "by"),
    "optics": (
        "min_samples",
        "max_eps",
        "eps",
        "xi",
        "min_cluster_size",
        "predecessor_correction",
        "by",
    ),
    "denclue": ("bandwidth", "xi", "merge", "weights", "by"),
}


def _parse_xi(text: str) -> float | str:
    return text if text == "auto" else float(text)


@click.command("cluster", short_help="Find clusters with DBSCAN, HDBSCAN, OPTICS or DENCLUE.")
@click.argument("source", metavar="INPUT", type=PATH_TYPE)
@click.option(
    "-o", "--output", type=PATH_TYPE, help="The rows with their cluster, such as out.gpkg."
)
@click.option(
    "--clusters", type=PATH_TYPE, help="One row per cluster. A GeoPackage output has it too."
)
@plot_option
@plot_columns_option
@tiles_option
@click.option(
    "--method", type=click.Choice(list(_METHOD_OPTIONS)), default="dbscan", show_default=True
)
@click.option(
    "--eps", metavar="DISTANCE", help="Neighbourhood radius, such as 100m. OPTICS: cut there."
)
@click.option("--min-samples", type=int, help="Minimum neighbours of a core point.  [default: 5]")
@click.option(
    "--border",
    type=create_choice(BorderRule),
    help="How border points are assigned to clusters.  [default: first]",
)
@weights_option
@group_option("--by", help="Column of groups to cluster separately.")
@time_options
@click.option("--time-eps", metavar="DURATION", help="Neighbourhood radius in time, such as 15min.")
@click.option("--max-speed", metavar="SPEED", help="Exclude faster fixes, such as 0.5kt.")
@group_option("--track", help="Column of track or vehicle IDs.  [default: --by]")
@click.option(
    "--max-gap", metavar="DURATION", help="A longer interval ends a visit.  [default: 24h]"
)
@click.option("--speed", metavar="COLUMN", help="Column of reported speeds, for --max-speed.")
@click.option("--speed-unit", metavar="UNIT", help="Unit of --speed: kt, km/h, mph or m/s.")
@click.option(
    "--min-cluster-size",
    type=int,
    help="Minimum cluster size.  [default: 15 for HDBSCAN, --min-samples for OPTICS]",
)
@click.option(
    "--max-eps", metavar="DISTANCE", help="OPTICS: maximum neighbour distance.  [default: none]"
)
@click.option(
    "--predecessor-correction/--no-predecessor-correction",
    default=None,
    help="OPTICS: correct the ends of ξ clusters.  [default: on]",
)
@click.option("--reachability-plot", type=PATH_TYPE, help="OPTICS: .png, .pdf or .svg.")
@click.option("--bandwidth", metavar="DISTANCE", help="DENCLUE: σ.  [default: auto]")
@click.option(
    "--xi",
    metavar="NUMBER|auto",
    type=_parse_xi,
    help="DENCLUE: minimum influence [default: auto]. OPTICS: minimum steepness [default: 0.05].",
)
@click.option(
    "--merge/--no-merge", default=None, help="DENCLUE: merge connected peaks.  [default: merge]"
)
@click.option(
    "--hull",
    type=create_choice(HullType),
    default="convex",
    show_default=True,
    help="The type of each cluster's polygon.",
)
@metric_option
@reading_options
@scheduler_option
@execution_options
def run_cluster(
    source: Path,
    output: Path | None,
    clusters: Path | None,
    plot: Path | None,
    reachability_plot: Path | None,
    plot_columns: list[str] | None,
    tiles: str,
    method: str,
    hull: HullType,
    metric: str,
    scheduler: str | None,
    overwrite: bool,
    threads: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Cluster the points, lines or polygons in INPUT, and write every row with its cluster.

    \b
    geodense cluster fixes.csv --eps 100m --min-samples 30 -o places.gpkg
    geodense cluster fixes.csv --eps 100m --min-samples 30 -o stops.gpkg \\
        --time time --track vessel --max-speed 0.5kt --plot stops.png
    geodense cluster fixes/ --eps 100m --min-samples 30 -o clustered/ --scheduler local
    """
    read_options = pop_read_options(options)
    arguments: dict[str, Any] = {"metric": metric, "crs": read_options["crs"]}
    arguments |= _select_method_arguments(method, options)
    if reachability_plot and method != "optics":
        raise click.UsageError("--reachability-plot needs --method optics.")
    with run_command(threads, get_prefetch_path(source)) as console:
        pipeline = OutputPipeline[Any](console, [source], overwrite=overwrite, as_json=as_json)
        if scheduler is None:
            pipeline.add_layer_files(
                [output, clusters],
                lambda result: result.to_file(output, clusters=clusters, hull=hull),
            )
            pipeline.add_plot(
                plot,
                lambda result: result.plot(),
                lambda result: result.explore(hull=hull, columns=plot_columns, tiles=tiles),
            )
            pipeline.add_plot(reachability_plot, lambda result: result.plot_reachability())
            console.start_step("Reading")
            layer = read_layer(source, **read_options)
            console.start_step("Clustering")
            result = getattr(geodense, method)(layer, **arguments)
        else:
            reject_in_memory_options(
                {name: options[name] for name in ("speed", "speed_unit")}
                | {
                    "plot_columns": plot_columns,
                    "plot": plot,
                    f"method {method}": method != "dbscan",
                }
                | {f"hull {hull}": hull != "convex"}
            )
            if output is None:
                raise click.UsageError("--scheduler requires -o DIRECTORY for the labelled files.")
            arguments |= select_read_arguments(read_options)
            pipeline.reserve_paths(output, clusters)
            with open_client(scheduler, console) as client:
                result = geodense.distributed.dbscan(
                    source,
                    output=output,
                    clusters=clusters,
                    client=client,
                    on_step=console.start_step,
                    **arguments,
                )
        summary = result.summary()
        pipeline.write_and_report(result, summary, _format_summary(summary, result.settings))


def _select_method_arguments(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the `options` that are set. Raise `UsageError` unless `method` accepts them."""
    arguments = {name: value for name, value in options.items() if value is not None}
    for name in arguments:
        if name not in _METHOD_OPTIONS[method]:
            methods = " or ".join(key for key, names in _METHOD_OPTIONS.items() if name in names)
            raise click.UsageError(
                f"{format_flag(name)} does not apply to {method}; "
                f"omit it, or use --method {methods}."
            )
    if method == "dbscan" and "eps" not in arguments:
        raise click.UsageError("Give --eps, such as --eps 100m; `geodense eps INPUT` suggests one.")
    return arguments


def _format_summary(summary: dict[str, Any], settings: str) -> Iterator[str]:
    yield f"{settings}, {summary['metric']}"
    plural = "" if summary["clusters"] == 1 else "s"
    largest = f"; the largest has {summary['largest']:,}" if summary["clusters"] > 1 else ""
    yield f"{summary['clusters']:,} cluster{plural} in {summary['rows']:,} rows{largest}"
    for kind in ("core", "border", "member", "noise", "moving", "missing"):
        if count := summary.get(kind):
            reason = "  (no usable location, weight, group or time)" if kind == "missing" else ""
            yield f"  {kind:<8}{count:>12,}{count / summary['rows']:>8.1%}{reason}"
    if summary["advice"]:
        yield summary["advice"]
