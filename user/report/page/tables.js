// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The outline's sections.
/* global sessionsById, html, change, number, plural, card */
/* exported sectionCard, sessionButton, badge */

const FIRST_ROWS = 8, MORE_ROWS = 200;
const TONES = new Map([
	["deny", "bad"], ["denied", "bad"], ["tainted", "bad"], ["taint", "bad"], ["lost", "warn"],
	["audit", "warn"], ["not ended", "warn"], ["foreign", "foreign"], ["exit 0", "good"],
	["after_foreign", "warn"], ["exchange", "warn"], ["unexpected_name", "warn"],
]);
const BADGED = ["outcome", "verdict", "as", "kind"];
const NAMING = ["session", "taken by", "first by"];

const badge = (text) => html("span", { class: `badge ${TONES.get(text) || ""}` }, text);

function sessionButton(name, id) {
	const session = sessionsById.get(id);

	if (!session)
		return name;
	return html("button", {
		class: session.tainted === null ? "link" : "link tainted",
		title: "Show this session's events",
		click: () => {
			change({ session: id });
			document.getElementById("events").scrollIntoView();
		},
	}, name || id);
}

function cellOf(column, row, text) {
	if (BADGED.includes(column.title))
		return html("td", { class: "word" }, text.split(", ").map(badge));
	if (NAMING.includes(column.title))
		return html("td", { class: "name" }, sessionButton(text, row.session_id));
	return html("td", { class: `${column.kind} ${text.length <= 24 ? "short" : ""}` }, text);
}

// A detail goes below the cell before it.
function rowOf(columns, row) {
	const cells = [];

	columns.forEach((column, i) => {
		const text = row.cells[i];

		if (column.kind !== "detail")
			cells.push(cellOf(column, row, text));
		else if (text)
			cells[cells.length - 1].append(html("small", {},
				column.title === "reason" ? text : `${column.title}: ${text}`));
	});
	return html("tr", {}, cells);
}

function sectionCard({ id, title, empty, notes, columns, rows }) {
	const body = html("tbody", {});
	const more = html("button", { class: "more", click: () => show(MORE_ROWS) });
	const heads = columns.filter((column) => column.kind !== "detail")
		.map((column) => html("th", { class: column.kind }, column.title));

	function show(count) {
		const shown = body.children.length;

		body.append(...rows.slice(shown, shown + count).map((row) => rowOf(columns, row)));
		more.textContent = `Show more (${number(rows.length - body.children.length)} left)`;
		more.hidden = body.children.length === rows.length;
	}

	if (!rows.length)
		return card(id, title, html("span", { class: "aside" }, empty));
	show(FIRST_ROWS);
	return card(id, title, html("span", { class: "count" }, plural(rows.length, "row")),
		html("div", { class: "scroll" },
			html("table", {}, html("thead", {}, html("tr", {}, heads)), body)),
		more, notes.map((note) => html("p", { class: "note" }, note)));
}
