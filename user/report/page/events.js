// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The list of events, a page at a time.
/* global summary, events, sessionsById, html, view, change, number, plural, stamp, card, isRefused,
   sessionButton, badge, table, action, zoomedSpan, withWriter */
/* exported eventsCard, showEvents */

const PAGE_ROWS = 50, TYPING_PAUSE = 200;
const KINDS = new Map([["alerts", (event) => event.alert], ["denials", isRefused]]);
const controls = new Map();
const eventList = html("div", {});
let typing = null;

// Ids and times are searched only for words that look like them, or any digit would match.
function finder(word) {
	const time = /^\d{4}-\d\d-|\d:\d\d/.test(word) &&
		word.replace("t", " ").replace(/(\.\d{3})\d*/, "$1").replace(/z$/, "");
	const id = /^[0-9a-f]{6,}$/.test(word);

	return (event) => {
		event.text = event.text || [event.session.session, event.type, event.verdict,
			event.process, event.what, event.reason].join(" ").toLowerCase();
		return event.text.includes(word) || (time && stamp(event.time).includes(time)) ||
			(id && (event.session.session_id || "").includes(word));
	};
}

// At any time.
function matching() {
	const finders = view("q").toLowerCase().split(/\s/).filter(Boolean).map(finder);
	const [id, type, kind] = [view("session"), view("type"), KINDS.get(view("only"))];

	return events.filter((event) => (!id || event.session.session_id === id) &&
		(!type || event.type === type) && (!kind || kind(event)) &&
		finders.every((finds) => finds(event)));
}

function zoomNotice({ from, to }, outside) {
	return html("div", { class: "bar notice" },
		html("span", {}, `The timeline is zoomed to ${stamp(from)} \u2013 ${stamp(to)}. ` +
			`That hides ${plural(outside, "matching event")}.`),
		action("Show all times", () => change({ from: "", to: "" })));
}

function eventRow(event) {
	const { session, session_id: id } = event.session;

	return html("tr", { class: event.alert ? "alerted" : "" },
		html("td", { class: "word" }, stamp(event.time)),
		html("td", { class: "name" }, sessionButton(session, id)),
		html("td", { class: "text short" }, event.type),
		html("td", { class: "word" }, badge(event.verdict)),
		html("td", { class: "text short" }, event.process),
		html("td", { class: "text" }, withWriter(event.what, event.writer),
			event.reason && html("small", {}, event.reason)));
}

function pager(page, pages, count) {
	const turn = (text, to) =>
		action(text, () => change({ page: to }), to !== page && to >= 1 && to <= pages);

	return html("div", { class: "bar" },
		html("span", { id: "matches", class: "aside", role: "status" },
			`${plural(count, "event")}, page ${number(page)} of ${number(pages)}`),
		turn("First", 1), turn("Previous", page - 1), turn("Next", page + 1), turn("Last", pages));
}

function showEvents() {
	const span = zoomedSpan(), all = matching();
	const found = span ? all.filter(({ time }) => time >= span.from && time <= span.to) : all;
	const pages = Math.ceil(found.length / PAGE_ROWS) || 1;
	const page = Math.min(Math.max(parseInt(view("page"), 10) || 1, 1), pages);
	const rows = found.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS).map(eventRow);
	const heads = ["time", "session", "type", "verdict", "process", "what"];

	// What is being typed is newer than the URL, unless the URL's own search has changed.
	if (typing && typing.since !== view("q"))
		stopTyping();
	for (const [name, control] of controls) {
		if (control.value !== view(name) && !(name === "q" && typing))
			control.value = view(name);
	}
	eventList.replaceChildren(...span ? [zoomNotice(span, all.length - found.length)] : [],
		pager(page, pages, found.length), table(heads.map((title) => ({ title })), rows));
}

function stopTyping() {
	clearTimeout(typing && typing.timer);
	typing = null;
}

function menu(name, all, choices) {
	const select = html("select", {
		"aria-label": name,
		change: () => change({ [name]: select.value }),
	}, [["", all], ...choices].map(([value, text]) => html("option", { value }, text)));

	controls.set(name, select);
	return select;
}

function searchBox() {
	const search = () => {
		stopTyping();
		change({ q: input.value });
	};
	const input = html("input", {
		type: "search",
		"aria-label": "filter",
		placeholder: "Host, path, process, session id or time",
		input: () => {
			stopTyping();
			typing = { since: view("q"), timer: setTimeout(search, TYPING_PAUSE) };
		},
	});

	controls.set("q", input);
	return input;
}

function eventsCard() {
	const types = [...new Set(events.map((event) => event.type))].sort().slice(0, 100);
	const names = [...sessionsById].map(([id, { session }]) => [id, session || id]);
	const absent = summary.totals.events - events.length;
	const clear = () => change({ q: "", session: "", type: "", only: "", from: "", to: "" });

	return card("events", "Events", html("span", { class: "count" }, number(events.length)),
		absent > 0 && html("p", { class: "note" }, "The list and the timeline leave out " +
			`${plural(absent, "older event")}. The figures and the tables count them.`),
		html("div", { class: "bar" }, searchBox(),
			menu("session", "All sessions", names),
			menu("type", "All types", types.map((type) => [type, type])),
			menu("only", "Everything", [...KINDS.keys()].map((kind) => [kind, `Only ${kind}`])),
			html("button", { click: clear }, "Clear")),
		eventList);
}
