"""What each column of a table of labels is for."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from zsbench._utils.errors import InputError, some, unknown
from zsbench.importers.label_tables.options import TableOptions
from zsbench.importers.label_tables.partitions import looks_like_partition, part_words, parts_of
from zsbench.importers.label_tables.verdicts import verdict_of
from zsbench.importers.readers.table import SAVED_INDEX, TableFile, id_column, row_numbers

LISTINGS = ("labels", "label")
LIKE_A_LISTING = r"labels?|tags?|class(es)?|categor(y|ies)|genres?|topics?|keywords?|choices?"

Texts = Mapping[str, list[str]]


class Columns:
    """The roles that flags and names give. `others` are the columns that have none yet."""

    def __init__(self, table: TableFile, options: TableOptions) -> None:
        self.table, self.options = table, options
        self.roles: dict[str, list[str]] = defaultdict(list)
        self.others = [column for column in table.columns if not SAVED_INDEX.fullmatch(column)]
        # These two flags may be about the table of features instead.
        for role, names in [("ignored", options.ignore_column), ("text", [options.text_column])]:
            for column in filter(None, (table.find(name) for name in names if name)):
                self.assign(role, column)
        self.key = id_column(table, options.id_column, optional=options.holds_instances)
        if self.key is not None:
            self.assign("id", self.key)
        self.labels = [self._named("labels", name) for name in options.label_column]
        self.value = options.value_column and self._named("value", options.value_column)
        self.partition = self._named_or_usual("partition", options.partition_column)
        self.group = self._named_or_usual("group", options.group_column)

    def assign(self, role: str, column: str) -> str:
        self.roles[role].append(column)
        self.others = [other for other in self.others if other != column]
        return column

    def _named(self, role: str, name: str) -> str:
        if (column := self.table.find(name)) is None:
            raise InputError(f"{self.table.path}: {unknown('column', name, self.table.columns)}")
        if column not in self.others:
            raise InputError(f"{self.table.path}: the column {column!r} is given two roles")
        return self.assign(role, column)

    def _named_or_usual(self, role: str, name: str | None) -> str | None:
        if name:
            return self._named(role, name)
        if (column := self.table.find(role)) not in self.others:
            return None
        self._check_no_label(column, f"--{role}-column")
        return self.assign(role, column)

    def holds_marks(self, column: str) -> bool:
        return all(verdict_of(cell) is not None for cell in self.table.sample(column) if cell)

    def _check_no_label(self, column: str, flag: str) -> None:
        """A label may be called `group` or `label`, and must not be taken for that column."""
        if self.labels or self.table.find(*LISTINGS) not in (None, column):
            return
        rest = (other for other in self.others if other != column)
        if self.holds_marks(column) and any(map(self.holds_marks, rest)):
            raise InputError(
                f"{self.table.path}: column {column!r} holds only 0 and 1, as a label's would, but "
                f"that name has a meaning of its own. Rename the label, or give {flag} {column}"
            )

    def listings(self) -> list[str]:
        """The columns that list labels, or none where each label has a column."""
        if self.labels:
            marked = all(map(self.holds_marks, self.labels)) and len(self.labels) > 1
            return [] if marked else self.labels
        if usual := [c for name in LISTINGS if (c := self.table.find(name)) in self.others]:
            self._check_no_label(usual[0], "--label-column")
        worded = [column for column in self.others if not self.holds_marks(column)]
        pattern = rf"({LIKE_A_LISTING})[ _.-]?\d*"
        if usual:
            pattern = rf"{usual[0]}|labels?[ _.-]?\d+"
        elif len(worded) < len(self.others):
            return []
        elif self.others == ["value"]:  # As a mapping in JSON from ids to labels is read.
            pattern = "value"
        found = [c for c in self.others if re.fullmatch(pattern, c, re.IGNORECASE)]
        if len({re.sub(r"s?[ _.-]?\d*$", "", column.lower()) for column in found}) > 1:
            raise InputError(
                f"{self.table.path}: each of {some(map(repr, found))} may list the labels. Name "
                "those that do with --label-column, and the others with --ignore-column"
            )
        return [self.assign("labels", column) for column in found]

    def parts(self, texts: Texts) -> list[str] | None:
        """Each row's partition, from the one column among `texts` that reads as such."""
        path, words = self.table.path, part_words(self.options.partition_alias)
        if self.partition is None:
            unused = (column for column in self.others if column in texts)
            likely = [c for c in unused if looks_like_partition(c, texts[c], words)]
            if len(likely) > 1:
                raise InputError(
                    f"{path}: each of {some(map(repr, likely))} may be the partition. Name one "
                    "with --partition-column"
                )
            self.partition = self.assign("partition", likely[0]) if likely else None
        if self.partition is not None:
            return parts_of(self.partition, texts[self.partition], words, path)
        if self.options.partition_alias:
            raise InputError(f"--partition-alias needs --partition-column: {path} shows none")
        return None

    def ids(self, texts: Texts, count: int) -> Sequence[str]:
        return row_numbers(count) if self.key is None else texts[self.key]

    def final_roles(self) -> dict[str, list[str]]:
        return {role: own for role, own in (self.roles | {"not used": self.others}).items() if own}
