"""Selection of the columns that a web map embeds for its popups."""

from collections.abc import Iterable, Sequence

from geodense.errors import validate_choice

#: The `columns` parameter of a web map: the names of more columns to embed.
type ColumnNames = str | Sequence[str]


def select_popup_columns(
    available: Iterable[str],
    used: Iterable[object],
    columns: ColumnNames | None,
    *,
    are_places: bool = True,
) -> list[str]:
    """Return the `available` columns that are in `used` or in the user's `columns`.

    If the rows `are_places`, and not for example people, a column called "name" in any letter case
    is also selected, and comes first.
    """
    names = list(available)
    requested = [columns] if isinstance(columns, str) else [] if columns is None else list(columns)
    for name in requested:
        validate_choice("columns", name, list(map(str, names)))
    name_columns = [name for name in names if are_places and str(name).lower() == "name"]
    used_columns = [name for name in used if isinstance(name, str) and name in names]
    requested_columns = [name for name in names if str(name) in requested]
    return list(dict.fromkeys([*name_columns[:1], *used_columns, *requested_columns]))
