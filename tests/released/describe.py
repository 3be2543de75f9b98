# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Prints the layout of what a built tree pins in the kernel.

    python3 -m released.describe TREE > released/VERSION-COMMIT/layout

A type is a size in bytes or the name of a struct, followed by the lengths of an array. Padding is
left out, and the members of an anonymous struct or union count as its parent's. The lines are:

    program NAME SECTION CONTEXT      one that user space opens by its name
    map NAME KIND FLAGS KEY VALUE
    record RING STRUCT                what a ring buffer carries
    struct NAME SIZE                  followed by a line `OFFSET NAME TYPE` for each field
    enum NAME                         followed by a line `VALUE NAME` for each enumerator
"""

import json
import os
import re
import sys
from pathlib import Path

from lab.system import sh

BPFTOOL = os.environ.get("BPFTOOL", "/usr/sbin/bpftool")
MAP_KINDS = {1: "hash", 2: "array", 9: "lru_hash", 11: "lpm_trie", 19: "cgroup_storage"}
MAP_KINDS |= {24: "sk_storage", 27: "ringbuf"}
RECORDS = {"events": "pc_event", "label_journal": "pc_label_key"}
MADE_ANEW = {"workspaces"}  # each build has its own


class Types:
    """The BTF of an object. `structs` gathers the lines of those that `spell` has come across."""

    def __init__(self, path):
        dump = json.loads(sh(BPFTOOL, "--json", "btf", "dump", "file", path))
        self.by_id = {entry["id"]: entry for entry in dump["types"]}
        self.structs = {}

    def named(self, kind, name):
        return next(
            (t for t in self.by_id.values() if (t["kind"], t["name"]) == (kind, name)), None
        )

    def target(self, entry):
        """The type that a member, a pointer or an array has, past typedefs and qualifiers."""
        found = self.by_id[entry["type_id"]]
        return self.target(found) if found["kind"] in ("TYPEDEF", "CONST", "VOLATILE") else found

    def fields(self, struct, base=0):
        for member in struct["members"]:
            assert "bitfield_size" not in member, f"{member['name']} is a bit-field"
            offset = base + member["bits_offset"] // 8
            if member["name"] == "(anon)":
                yield from self.fields(self.target(member), offset)
            elif not re.fullmatch(r"pad\d*", member["name"]):
                yield f"\t{offset} {member['name']} {self.spell(self.target(member))}"

    def spell(self, entry):
        if entry["kind"] == "ARRAY":
            return re.sub(r"^\w+", rf"\g<0>[{entry['nr_elems']}]", self.spell(self.target(entry)))
        if entry["kind"] not in ("STRUCT", "UNION"):
            return "8" if entry["kind"] == "PTR" else str(entry["size"])
        name = entry["name"].replace("(anon)", f"anonymous_{entry['id']}")
        self.structs[name] = [f"struct {name} {entry['size']}", *self.fields(entry)]
        return name


def programs(types, path):
    """Tracing programs are left out: an upgrade replaces them all, whatever their names."""
    symbols = re.findall(r" g +F (\S+)\s+\w+ (\w+)$", sh("llvm-objdump", "--syms", path), re.M)
    for section, name in sorted(symbols):
        if section == "syscall":
            (context,) = types.target(types.named("FUNC", name))["params"]
            yield f"program {name} {section} {types.spell(types.target(types.target(context)))}"
        elif section.startswith(("cgroup", "sockops")):
            yield f"program {name} {section} -"


def maps(types):
    variables = [types.by_id[entry["type_id"]] for entry in types.named("DATASEC", ".maps")["vars"]]
    for variable in sorted(variables, key=lambda variable: variable["name"]):
        name, members = variable["name"], types.target(variable)["members"]
        if name in MADE_ANEW:
            continue
        # libbpf's macros write a number as the length of an array, and each attribute as a pointer.
        given = {member["name"]: types.target(types.target(member)) for member in members}
        kind = given["type"]["nr_elems"]
        flags = given["map_flags"]["nr_elems"] if "map_flags" in given else 0
        key, value = (types.spell(given[k]) if k in given else "-" for k in ("key", "value"))
        yield f"map {name} {MAP_KINDS.get(kind, kind)} {flags} {key} {value}"
        if MAP_KINDS.get(kind) == "ringbuf":
            record = types.named("STRUCT", RECORDS.get(name))
            assert record, f"RECORDS in {__file__} has to name the struct that {name} carries"
            yield f"record {name} {types.spell(record)}"


def enums(objects):
    """BTF has only the enums that serve as types, so these come from the objects' DWARF."""
    found = {}
    dump = sh("llvm-dwarfdump", "--debug-info", *objects)
    for head, body in re.findall(r"DW_TAG_enumeration_type\n(.*?)\n\n(.*?)NULL", dump, re.S):
        name = re.search(r'DW_AT_name\s+\("(\w+)"', head)
        pairs = re.findall(r'DW_AT_name\s+\("(PC_\w+)"\)\s+DW_AT_const_value\s+\((-?\w+)\)', body)
        if name and pairs:
            found.setdefault(name[1], {}).update(pairs)
    for name, values in sorted(found.items()):
        yield f"enum {name}"
        yield from (f"\t{int(value, 0)} {enumerator}" for enumerator, value in values.items())


def describe(tree, build):
    path = build / "portcullis.bpf.o"
    objects = [build / file.relative_to(tree).with_suffix(".o") for file in tree.glob("bpf/**/*.c")]
    types = Types(path)
    lines = [*programs(types, path), *maps(types)]
    lines += [line for _, struct in sorted(types.structs.items()) for line in struct]
    return "\n".join([*lines, *enums(objects), ""])


if __name__ == "__main__":
    print(describe(Path(sys.argv[1]), Path(sys.argv[1]) / "build"), end="")
