"""Options that several commands share."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAliasType, get_args

import click

from geodense.errors import InputError
from geodense.typing import DateOrder, MetricName
lazy from geodense.io.filesystem import to_location

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _LocationType(click.Path):
    """A local path or a URL. `pathlib` would collapse the slashes of the latter."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            location = to_location(value)
        except InputError as error:
            self.fail(str(error), param, ctx)
        return super().convert(location, param, ctx) if isinstance(location, Path) else location


PATH_TYPE = _LocationType(path_type=Path)
_IN_MEMORY_READ_OPTIONS = (
    "columns",
    "bbox",
    "names",
    "decimal",
    "axis_order",
    "totals_row",
    "file_column",
)


def create_choice(literal_alias: TypeAliasType) -> click.Choice[str]:
    """Return the option type that accepts the values of a `Literal` alias."""
    return click.Choice(get_args(literal_alias.__value__))


def format_flag(parameter_name: str) -> str:
    return f"--{parameter_name.replace('_', '-')}"


def reject_in_memory_options(options: Mapping[str, object]) -> None:
    """Raise `UsageError` if any of `options`, which Dask does not support, has a true value."""
    for name, value in options.items():
        if value:
            raise click.UsageError(
                f"{format_flag(name)} is not supported with --scheduler; omit one of them."
            )


def pop_read_options(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the values of `reading_options` from `options`, and return them.

    Those that not every reader accepts are returned only if they were given.
    """
    read_options = {name: options.pop(name) for name in ("layer", "x", "y", "crs", "encoding")}
    read_options |= {
        name: value
        for name in (*_IN_MEMORY_READ_OPTIONS, "keep_zeros")
        if (value := options.pop(name, None)) is not None
    }
    arguments = click.get_current_context().params
    if arguments.get("scheduler"):
        reject_in_memory_options({name: name in read_options for name in _IN_MEMORY_READ_OPTIONS})
    if "columns" in read_options:
        for value in filter(None, map(arguments.get, ("weights", "by", "track", "time", "speed"))):
            read_options["columns"] += (value,) if isinstance(value, str) else value
    return read_options


def get_prefetch_path(source: Path) -> Path | None:
    """Return `source`, unless the current command reads only a part of it, or reads it on Dask."""
    arguments = click.get_current_context().params
    return None if any(map(arguments.get, ("columns", "bbox", "scheduler"))) else source


def select_control_options(
    read_options: Mapping[str, Any], source: Path, controls: Path
) -> dict[str, Any]:
    """Return those of INPUT's `read_options` that also apply to the file of `--controls`."""
    input_only_names = ["layer", "columns", "totals_row"]
    if controls.suffix.lower() != source.suffix.lower():
        input_only_names += ["x", "y", "names"]
    return {name: value for name, value in read_options.items() if name not in input_only_names}


def format_options(options: Mapping[str, object]) -> list[str]:
    """Return the command-line arguments that give `options`, such as those of `reading_options`."""
    arguments = []
    for name, value in options.items():
        if value is True:
            arguments.append(format_flag(name))
        elif value is False:
            arguments.append(format_flag(f"no_{name}"))
        elif isinstance(value, tuple):
            arguments.append(f"{format_flag(name)}={','.join(map(str, value))}")
        elif value is not None:
            arguments += [format_flag(name), str(value)]
    return arguments


def _split_list(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[str, ...] | None:
    return None if text is None else tuple(item.strip() for item in text.split(","))


def combine_options(*options: Decorator) -> Decorator:
    def add_options(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def _parse_group_column(
    _context: click.Context, _option: click.Parameter, columns: tuple[str, ...]
) -> str | None:
    """Reject a repeated option: Click would keep only the last column, which merges groups."""
    if len(set(columns)) > 1:
        raise click.BadParameter(
            f"it takes one column, not {' and '.join(columns)}. Add a column that combines them."
        )
    return columns[0] if columns else None


def _parse_time_columns(
    _context: click.Context, _option: click.Parameter, columns: tuple[str, ...]
) -> str | tuple[str, ...] | None:
    if len(columns) > 2:
        raise click.BadParameter(
            f"it takes one column, or a date column and a time-of-day column, not {len(columns)}."
        )
    return columns[0] if len(columns) == 1 else columns or None


#: Creates an option that names one column of groups, such as `--by` or `--track`.
group_option = partial(click.option, metavar="COLUMN", multiple=True, callback=_parse_group_column)
#: The arguments `time` and `date_order`.
time_options = combine_options(
    click.option(
        "--time",
        metavar="COLUMN",
        multiple=True,
        callback=_parse_time_columns,
        help="Column of timestamps. Give it twice for a date and a time of day.",
    ),
    click.option(
        "--date-order",
        type=create_choice(DateOrder),
        help="Whether 03/06/2024 has the day or the month first.",
    ),
)
#: `reading_options` without `--columns`, for the commands in which that maps track columns.
base_reading_options = combine_options(
    click.option("--layer", help="Layer or sheet to read, when the file has several."),
    click.option("--x", metavar="COLUMN", help="Column of x or longitude, in a table."),
    click.option("--y", metavar="COLUMN", help="Column of y or latitude, in a table."),
    click.option("--crs", help="CRS of input that declares none, such as EPSG:4326."),
    click.option("--encoding", help="Text encoding of the input, such as cp1252."),
    click.option(
        "--bbox",
        metavar="W,S,E,N",
        callback=_split_list,
        help="Read only the rows in this box, in the input's CRS.",
    ),
    click.option(
        "--names",
        metavar="A,B",
        callback=_split_list,
        help="Column names of a table that has no header.",
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="Decimal separator, if no value shows it."
    ),
    click.option(
        "--axis-order",
        type=click.Choice(["lonlat", "latlon"]),
        help="Order in a column of coordinate pairs.",
    ),
    click.option(
        "--totals-row/--no-totals-row",
        default=None,
        help="Whether a table's last row holds totals.  [default: if it is labelled so]",
    ),
    click.option(
        "--keep-zeros",
        is_flag=True,
        default=None,
        help="Treat rows at 0°, 0° as positions, not as missing.",
    ),
    click.option(
        "--file-column", metavar="NAME", help="Add a column with the path of each row's file."
    ),
)
#: The keyword arguments of `geodense.io.read_layer`.
reading_options = combine_options(
    base_reading_options,
    click.option(
        "--columns", metavar="A,B", callback=_split_list, help="Attributes to read.  [default: all]"
    ),
)
metric_option = click.option(
    "--metric",
    type=create_choice(MetricName),
    default="auto",
    show_default=True,
    help="Great-circle distance, or Euclidean distance in the layer's CRS.",
)
weights_option = click.option("--weights", metavar="COLUMN", help="Column of weights.")
plot_option = click.option(
    "--plot", type=PATH_TYPE, help="Plot the result: .png, .pdf or .svg, or .html for a web map."
)
scheduler_option = click.option(
    "--scheduler",
    metavar="local|ADDRESS",
    help="Run on Dask, with a directory of Parquet files as INPUT.",
)
execution_options = combine_options(
    click.option("--overwrite", is_flag=True, help="Replace existing outputs."),
    click.option("--threads", type=int, help="Number of threads.  [default: all cores]"),
    click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON."),
)
