// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The list of events, a page at a time.
/* global summary, events, sessionsById, html, view, change, number, plural, stamp, card, isRefused,
   sessionButton, badge */
/* exported eventsCard, showEvents */

const PAGE_ROWS = 50, TYPING_PAUSE = 200;
const KINDS = new Map([["alerts", (event) => event.alert], ["denials", isRefused]]);
const controls = new Map();
const eventList = html("div", {});

function matching() {
	const words = view("q").toLowerCase().split(" ").filter(Boolean);
	const [id, type, kind] = [view("session"), view("type"), KINDS.get(view("only"))];
	const from = Number(view("from")) || -Infinity, to = Number(view("to")) || Infinity;
	const hasWords = (event) => {
		event.text = event.text || [event.session.session, event.type, event.verdict,
			event.process, event.what, event.reason].join(" ").toLowerCase();
		return words.every((word) => event.text.includes(word));
	};

	return events.filter((event) => event.time >= from && event.time <= to &&
		(!id || event.session.session_id === id) && (!type || event.type === type) &&
		(!kind || kind(event)) && (!words.length || hasWords(event)));
}

function eventRow(event) {
	const { session, session_id: id } = event.session;

	return html("tr", { class: event.alert ? "alerted" : "" },
		html("td", { class: "word" }, stamp(event.time)),
		html("td", { class: "name" }, sessionButton(session, id)),
		html("td", { class: "text short" }, event.type),
		html("td", { class: "word" }, badge(event.verdict)),
		html("td", { class: "text short" }, event.process),
		html("td", { class: "text" }, event.what, event.reason && html("small", {}, event.reason)));
}

function pager(page, pages, count) {
	const turn = (text, to) => html("button", {
		click: () => change({ page: to }),
		...(to === page || to < 1 || to > pages ? { disabled: "" } : {}),
	}, text);

	return html("div", { class: "bar" },
		html("span", { id: "matches", class: "aside" },
			`${plural(count, "event")}, page ${number(page)} of ${number(pages)}`),
		turn("First", 1), turn("Previous", page - 1), turn("Next", page + 1), turn("Last", pages));
}

function showEvents() {
	const found = matching(), pages = Math.ceil(found.length / PAGE_ROWS) || 1;
	const page = Math.min(Math.max(parseInt(view("page"), 10) || 1, 1), pages);
	const rows = found.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS).map(eventRow);
	const heads = ["time", "session", "type", "verdict", "process", "what"];

	for (const [name, control] of controls) {
		if (control !== document.activeElement || name !== "q")
			control.value = view(name);
	}
	eventList.replaceChildren(pager(page, pages, found.length), html("div", { class: "scroll" },
		html("table", {},
			html("thead", {}, html("tr", {}, heads.map((head) => html("th", {}, head)))),
			html("tbody", {}, rows))));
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
	let timer;
	const input = html("input", {
		type: "search",
		"aria-label": "filter",
		placeholder: "Filter by host, path, process or reason",
		input: () => {
			clearTimeout(timer);
			timer = setTimeout(() => change({ q: input.value }), TYPING_PAUSE);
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
