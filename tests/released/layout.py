# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Compares a released layout with today's. describe.py gives the format.

Structs are paired by the maps and programs that lead to them, so their names do not count. A field
or an enumerator whose name still exists has to be where it was. One whose name is gone counts as
renamed if its place now has a name that the release did not have. Two neighbours that have both
been renamed could therefore swap unseen, so after a rename the files should learn the new names:

    python3 -m released.layout

That changes nothing but names, and refuses while anything else differs.
"""

import re
import sys
from collections import namedtuple
from difflib import SequenceMatcher
from pathlib import Path

from lab.lab import BUILD
from released import RELEASES
from released.describe import describe

Member = namedtuple("Member", "place type line")  # the place is an offset, or an enumerator's value

# The loader adopts the kind of a pinned map, and these two hold the same entries.
REPLACED_KINDS = {("lru_hash", "0"): ("hash", "1")}


def places(members):
    return {member.place for member in members.values()}


class Layout:
    def __init__(self, text):
        self.lines = text.splitlines()
        self.entries = {kind: {} for kind in ("program", "map", "record", "struct", "enum")}
        self.members = {}
        for number, line in enumerate(self.lines):
            if not (words := line.partition("#")[0].split()):
                continue
            if not line.startswith("\t"):
                self.entries[words[0]][words[1]] = words[2:]
                members = self.members[words[0], words[1]] = {}
            else:
                members[words[1]] = Member(int(words[0]), "".join(words[2:]), number)

    @property
    def is_taken_over(self):
        """The loader replaces the programs under live sessions only if it finds this one pinned."""
        return "control" in self.entries["program"]

    def enums(self):
        return {name: self.members["enum", name] for name in self.entries["enum"]}

    def enums_like(self, name, members):
        """Those that have this name, or any of these enumerators."""
        return [own for own, has in self.enums().items() if own == name or has.keys() & members]

    def size_of(self, name):
        return self.entries["struct"].get(name, [name])[0]


class Comparison:
    """`faults` says what differs. `renamed` has the new name for each line that needs one."""

    def __init__(self, released, today):
        self.released, self.today = released, today
        self.faults, self.renamed = set(), {}
        for kind in ("program", "map", "record"):
            for name, old in released.entries[kind].items():
                self.compare_pin(
                    f"{kind} {name}", old, today.entries[kind].get(name), kind == "map"
                )
        for name in released.entries["enum"]:
            self.compare_enum(name)

    def compare_pin(self, what, old, new, has_key):
        if new is None:
            return self.faults.add(f"{what} is gone")
        types = 2 if has_key else 1
        was, now = tuple(old[:-types]), tuple(new[:-types])
        if now not in (was, REPLACED_KINDS.get(was)):
            self.faults.add(f"{what} was {' '.join(was)}, and is {' '.join(now)}")
        for old_type, new_type in zip(old[-types:], new[-types:]):
            self.compare_type(what, old_type, new_type, may_grow=False)

    def compare_type(self, what, old, new, may_grow):
        """A struct that is a field may grow into the padding of its parent."""
        (old, _, old_lengths), (new, _, new_lengths) = old.partition("["), new.partition("[")
        are_structs = ("struct", old) in self.released.members, (
            "struct",
            new,
        ) in self.today.members
        was, now = self.released.size_of(old), self.today.size_of(new)
        if old_lengths != new_lengths or are_structs[0] != are_structs[1]:
            return self.faults.add(f"{what} has another type or length")
        if was != now and not (may_grow and all(are_structs) and not old_lengths):
            self.faults.add(f"{what} had {was} bytes, and has {now}")
        if all(are_structs):
            for name, field, successor in self.pair("struct", old, new):
                self.compare_type(f"{old}.{name}", field.type, successor.type, may_grow=True)

    def compare_enum(self, name):
        """
        Its successor has its name, or any of its enumerators. If all of those were renamed, it is
        the most alike of the enums that are new and have all its values.
        """
        old = self.released.members["enum", name]
        successors = self.today.enums_like(name, old) or [
            new
            for new, members in self.today.enums().items()
            if places(old) <= places(members) and not self.released.enums_like(new, members)
        ]
        if not successors:
            return self.faults.add(f"enum {name} is gone")

        def likeness(new):
            return SequenceMatcher(None, " ".join(old), " ".join(self.today.enums()[new])).ratio()

        list(self.pair("enum", name, max(successors, key=likeness)))

    def pair(self, kind, old_name, new_name):
        """Yields each released member that is still in its place, with today's."""
        old, new = self.released.members[kind, old_name], self.today.members[kind, new_name]
        unclaimed = [name for name in new if name not in old]
        for name, member in old.items():
            successor = name
            if name not in new:
                in_place = [other for other in unclaimed if new[other].place == member.place]
                if not in_place:
                    self.faults.add(f"{old_name}.{name} is no longer at {member.place}")
                    continue
                successor = self.renamed[member.line] = in_place[0]
                unclaimed.remove(successor)
            if new[successor].place == member.place:
                yield name, member, new[successor]
            else:
                self.faults.add(f"{old_name}.{name} moved from {member.place} to {new[name].place}")

    def with_new_names(self):
        lines = list(self.released.lines)
        for number, name in self.renamed.items():
            lines[number] = re.sub(r"^(\t\S+ )\w+", rf"\g<1>{name}", lines[number])
        return "\n".join([*lines, ""])


def of_today():
    return Layout(describe(Path(__file__).resolve().parents[2], BUILD))


def refresh_names():
    today = of_today()
    for path in (release / "layout" for release in RELEASES):
        released = Layout(path.read_text())
        if released.is_taken_over:
            comparison = Comparison(released, today)
            if comparison.faults:
                sys.exit("\n".join([f"{path} differs in more than names:", *comparison.faults]))
            path.write_text(comparison.with_new_names())


if __name__ == "__main__":
    refresh_names()
