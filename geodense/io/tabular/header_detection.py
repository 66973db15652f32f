"""Find the row of a text table that names its columns."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from geodense.errors import InputError, Parameter
from geodense.io import names
from geodense.io.read_options import ReadOptions

type TextRow = Sequence[str]
#: A predicate on column names that selects the columns to read. If it selects none, all are read.
type ColumnFilter = Callable[[str], bool] | None

#: The number of leading rows that are searched for the header.
HEADER_SEARCH_ROWS = 200
MAX_COLUMNS = 4096
_NUMBER_LIKE = re.compile(r"[-+\d.,: ]*$")
#: A number, a time, an angle or a WKT point.
_VALUE = re.compile(r"[-+−(]?\.?\d[-+\d.,:/ eETZ°'\")]*[NSW]?|POINT ?\(.*")


class Header(NamedTuple):
    """The row that names the columns."""

    row_index: int
    labels: list[str]
    coordinate_labels: list[str]

    def select_columns(self, column_filter: ColumnFilter, options: ReadOptions) -> list[int]:
        """Return the indices of the columns to read."""
        if not self.labels:
            raise InputError("The table has no header; its first row must name the columns.")
        validate_column_count(len(self.labels))
        if options.names is None and _is_data_row(self):
            raise InputError(
                t"The table has no header: {names.format_names(self.labels[:6])} are values. "
                t"Name its columns with {Parameter('names')}."
            )
        # A totals row could be blank in `columns`, and the row above would then count as the last.
        if options.columns is not None and not options.totals_row:
            return options.select_columns(self.labels)
        indices = [
            i for i, label in enumerate(self.labels) if column_filter and column_filter(label)
        ]
        return indices or list(range(len(self.labels)))


def validate_column_count(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(t"The table has over {MAX_COLUMNS:,} columns; save only those needed.")


def find_header(rows: Sequence[TextRow], header_hints: Collection[str] = ()) -> Header:
    """Return the best row with coordinate names, or else the first over half as full as any.

    `header_hints` are the coordinate names that the user gave.
    """
    sample_rows = [[cell.strip() for cell in row] for row in rows[:HEADER_SEARCH_ROWS]]
    folded_hints = {hint.strip().casefold() for hint in header_hints}
    cell_counts = [sum(map(bool, row)) for row in sample_rows]
    candidates: list[Header] = []
    for row_index, row in enumerate(sample_rows):
        if candidates and any(cell and _NUMBER_LIKE.match(cell) for cell in row):
            break
        if folded_hints and folded_hints <= {cell.casefold() for cell in row}:
            coordinate_labels = [cell for cell in row if cell.casefold() in folded_hints]
        else:
            x_names, y_names = names.find_coordinate_candidates(
                [cell for cell in row[:MAX_COLUMNS] if not _NUMBER_LIKE.match(cell)]
            )
            coordinate_labels = x_names + y_names
        if coordinate_labels:
            candidates.append(Header(row_index, row, coordinate_labels))
    if candidates:
        # A title may also mention latitude and longitude, but in fewer or longer cells.
        return max(
            candidates,
            key=lambda header: (
                cell_counts[header.row_index],
                -len("".join(header.coordinate_labels)),
            ),
        )
    dense_row_indices = (i for i, count in enumerate(cell_counts) if 2 * count > max(cell_counts))
    return next((Header(i, sample_rows[i], []) for i in dense_row_indices), Header(0, [], []))


def create_header(rows: Sequence[TextRow], options: ReadOptions) -> Header:
    """Return the header that `options.names` declares. Its row is the last before the data."""
    labels = list(options.names or ())
    for index, row in enumerate(rows):
        cells = [cell.strip() for cell in row]
        if not any(cells) or (cells[0].startswith("#") and len(cells) != len(labels)):
            continue
        if len(cells) < len(labels) or any(cells[len(labels) :]):
            raise InputError(
                t"{Parameter('names')} has {len(labels)} names, but line {index + 1} has "
                t"{len(cells)} cells. Give one name for each column."
            )
        is_header = [cell.casefold() for cell in cells] == [label.casefold() for label in labels]
        coordinate_labels = find_header([labels], options.coordinate_names).coordinate_labels
        return Header(index if is_header else index - 1, labels, coordinate_labels)
    raise InputError("The table has no rows; export it again.")


def _is_data_row(header: Header) -> bool:
    """Return whether the labels are values, which means that the table has no header."""
    labels = [label for label in header.labels if label]
    if labels == [str(index) for index in range(len(labels))]:  # the default labels of pandas
        return False
    if header.coordinate_labels:
        return any(map(_VALUE.fullmatch, header.coordinate_labels))
    values = [label for label in labels if _VALUE.fullmatch(label)]
    has_fraction_or_wkt = not all(map(str.isdigit, values))
    return not names.filter_names(names.GEOMETRY_PATTERN, labels) and (
        has_fraction_or_wkt or len(values) == len(labels)
    )
