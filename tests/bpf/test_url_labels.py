# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""Who wrote what a session takes from a WebDAV server."""

from files import taken
from url_volumes import done


def changes(session):
    return [(e["op"], e["path"]) for e in session.events("file")]


def test_a_read_names_the_writer(place):
    writer = done(place, "PUT a%20b/f")
    assert changes(writer) == [("write", "a b/f")]
    reader = done(place, "GET a%20b/f", "GET absent")
    assert reader.statuses == [200, 404]
    assert taken(reader) == [("read", "a b/f", writer.name)]
