"""The store's format, read and written a second time, for tests that look at or edit its file."""

import contextlib
import ctypes
import json
import os
import shutil
import sqlite3
import struct
from collections import namedtuple

from lab.lab import BUILD

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_getFrameContentSize.restype = ctypes.c_uint64
BLOCK = 128
HEAD = struct.Struct("<BBIqqq")
NULL, FALSE, TRUE, INTEGER, PLAIN, STRING, JSON = range(7)
RELEASED = BUILD / "releases/0.2.0-20bc968/portcullis"
SINCE_FORMAT_4 = "blocks session_blocks block_index unindexed older_user co_writers summed_reads"

Row = namedtuple("Row", "id session seq time type verdict alert packed")


@contextlib.contextmanager
def opened(state):
    with contextlib.closing(sqlite3.connect(state / "events.db", 60)) as db, db:
        yield db


def signed(session_id):
    return int.from_bytes(bytes.fromhex(session_id), "big", signed=True)


def decompress(data):
    plain = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(data, len(data)))
    assert zstd.ZSTD_decompress(plain, len(plain), data, len(data)) == len(plain)
    return plain.raw


def all_bytes(state):
    """What is in the state directory's files, with the events as they are before compression."""
    with opened(state) as db:
        blocks = [decompress(data) for (data,) in db.execute("SELECT data FROM blocks")]
    assert blocks
    return b"".join([*blocks, *(path.read_bytes() for path in state.rglob("*") if path.is_file())])


def rows(db):
    for number, data in db.execute("SELECT block, data FROM blocks"):
        plain, at, seq, time = decompress(data), 0, 0, 0
        while at < len(plain):
            place, kind, size, session, seq_step, time_step = HEAD.unpack_from(plain, at)
            at, seq, time = at + HEAD.size + size, seq + seq_step, time + time_step
            name, verdict, packed = plain[at - size : at].split(b"\0", 2)
            words = name.decode(), verdict.decode()
            yield Row(number * BLOCK + place, session, seq, time, *words, kind >= 32, packed)


def unpack(packed):
    fields = {}
    while packed:
        kind, key_size, size = packed[0] & 7, packed[0] >> 3, int.from_bytes(packed[1:5], "little")
        key, value = packed[5 : 5 + key_size].decode(), packed[6 + key_size :][:size]
        if kind == INTEGER:
            fields[key] = int.from_bytes(value, "little", signed=True)
        elif kind in (PLAIN, STRING):
            fields[key] = value.decode()
        else:
            fields[key] = json.loads(value) if kind == JSON else (None, False, True)[kind]
        packed = packed[7 + key_size + size :]
    return fields


def pack(key, value):
    kinds = {None: NULL, True: TRUE}
    text = value.encode() if isinstance(value, str) else b""
    head = struct.pack("<BI", len(key) << 3 | kinds.get(value, STRING), len(text))
    return head + key.encode() + b"\0" + text + b"\0"


def add_event(db, session, name, kind, fields):
    """In a block of its own. `kind` is the number of its type."""
    (last,) = db.execute("SELECT max(last_id) FROM blocks").fetchone()
    number, body = last // BLOCK + 1, b"%s\0allow\0" % name.encode()
    body += b"".join(pack(*field) for field in fields.items())
    (time,) = db.execute("SELECT started FROM sessions WHERE id = ?", [session]).fetchone()
    plain = HEAD.pack(0, kind, len(body), session, 1, time) + body
    data = ctypes.create_string_buffer(len(plain) + 1024)
    data = data[: zstd.ZSTD_compress(data, len(data), plain, len(plain), 1)]
    span = [time, time, 1 << kind]
    db.execute(
        "INSERT INTO blocks VALUES (?, ?, ?, ?, 1, ?, ?)", [number, *span, number * BLOCK, data]
    )
    db.execute("INSERT INTO session_blocks VALUES (?, ?, ?, ?, ?, 1, 1)", [session, number, *span])
    db.execute("INSERT INTO unindexed VALUES (?)", [number])


def older_row(row):
    fields = unpack(row.packed)
    subject = fields.get("name") or fields.get("path") or fields.get("addr")
    ids = [fields.get(key) and signed(fields[key]) for key in ("object", "writer_id")]
    return *row[:-1], json.dumps(fields, separators=(",", ":")), subject, *ids


def to_format_3(state):
    """Makes it the store that portcullis 0.2 would have made."""
    with opened(state) as db:
        db.execute("DROP TRIGGER older_writer")
        older = list(map(older_row, rows(db)))
        db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", older)
        for table in SINCE_FORMAT_4.split():
            db.execute(f"DROP TABLE {table}")
        db.execute("ALTER TABLE settings DROP COLUMN restored")
        db.execute("PRAGMA user_version = 3")


def back_up(state):
    with opened(state) as db:
        db.execute("VACUUM INTO 'backup'")


def put_back(state):
    """In one step, or a keeper could begin a new store whose log then lies beside the copy."""
    copy = shutil.copy("backup", state / "next")
    for path in state.glob("events.db-*"):
        path.unlink()
    os.rename(copy, state / "events.db")
