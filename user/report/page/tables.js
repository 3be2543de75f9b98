// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The outline's sections.
/* global summary, sessionsById, fill, html, change, number, plural, card, goTo */
/* exported sectionCard, sessionButton, badge, table, showAllRows, withWriter */

const FIRST_ROWS = 8, MORE_ROWS = 200;
const TONES = new Map([
	["deny", "bad"], ["denied", "bad"], ["tainted", "bad"], ["taint", "bad"], ["lost", "warn"],
	["audit", "warn"], ["not ended", "warn"], ["foreign", "foreign"], ["exit 0", "good"],
	["after_foreign", "warn"], ["exchange", "warn"], ["unexpected_name", "warn"],
	["unexpected name", "warn"],
]);
const BADGED = ["outcome", "verdict", "as", "kind"];
const NAMING = new Map([["session", "session_id"], ["taken by", "session_id"],
	["first by", "session_id"], ["writer", "writer_id"]]);
// What the column "count" adds up to.
const COUNTED = new Map([["alerts", "alert"], ["denials", "denial"], ["takings", "read"],
	["requests", "request"]]);
const rowDrawers = [];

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
			goTo("events");
		},
	}, name || id);
}

// Makes a link of the writer's name, where the text has it.
function withWriter(text, writer) {
	const lead = ", written by ", at = writer ? text.indexOf(lead + writer.session) : -1;

	if (at < 0 || !writer.session)
		return text;
	return [text.slice(0, at + lead.length), sessionButton(writer.session, writer.session_id),
		text.slice(at + lead.length + writer.session.length)];
}

function cellOf(column, row, text) {
	const kind = column.kind === "command" ? "text command" : column.kind;

	if (BADGED.includes(column.title))
		return html("td", { class: "word" }, text.split(", ").map(badge));
	if (NAMING.has(column.title))
		return html("td", { class: "name" }, sessionButton(text, row[NAMING.get(column.title)]));
	return html("td", { class: `${kind} ${text.length <= 24 ? "short" : ""}` },
		column.title === "what" ? withWriter(text, sessionsById.get(row.writer_id)) : text);
}

// A detail goes below the cell before it.
function rowOf(columns, row) {
	const cells = [];

	columns.forEach((column, i) => {
		const text = row.cells[i];

		if (column.kind !== "detail")
			cells.push(cellOf(column, row, text));
		else if (text)
			cells[cells.length - 1].append(html("small", {}, column.title === "reason" ? text :
				withWriter(`${column.title}: ${text}`, sessionsById.get(row.writer_id))));
	});
	return cells;
}

// Where the table is too wide, each cell shows its own head.
function table(heads, rows) {
	const labelled = (row) => {
		[...row.children].forEach((cell, i) => cell.setAttribute("data-head", heads[i].title));
		return row;
	};

	return html("div", { class: "scroll" }, html("table", {},
		html("thead", {}, html("tr", {},
			heads.map(({ title, kind }) => html("th", { class: kind || "" }, title)))),
		html("tbody", {}, rows.map(labelled))));
}

function sizeOf(id, rows) {
	if (!COUNTED.has(id))
		return plural(rows.length, "row");

	const count = summary[id].reduce((sum, item) => sum + item.count, 0);
	const whole = id === "alerts" && count < summary.totals.alerts ?
		`${number(count)} of ${plural(summary.totals.alerts, "alert")}` :
		plural(count, COUNTED.get(id));

	return `${whole} in ${plural(rows.length, "row")}`;
}

function sectionCard({ id, title, empty, notes, columns, rows }) {
	const heads = columns.filter((column) => column.kind !== "detail"), list = html("div", {});
	const remarks = notes.map((note) => html("p", { class: "note" }, note));
	let shown = FIRST_ROWS;

	function draw(all) {
		const drawn = all ? rows : rows.slice(0, shown);

		list.replaceChildren(
			table(heads, drawn.map((row) => html("tr", {}, rowOf(columns, row)))));
		if (drawn.length < rows.length) {
			list.append(html("button", { class: "more", click: showMore },
				`Show more (${number(rows.length - shown)} left)`));
		}
	}

	function showMore() {
		const first = shown;

		shown += MORE_ROWS;
		draw();
		fill(list.querySelectorAll("tbody tr")[first], { tabindex: -1 }, []).focus();
	}

	if (!rows.length)
		return card(id, title, html("span", { class: "aside" }, empty), remarks);
	draw();
	rowDrawers.push(draw);
	return card(id, title, html("span", { class: "count" }, sizeOf(id, rows)), list, remarks);
}

function showAllRows(all) {
	rowDrawers.forEach((draw) => draw(all));
}
