// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The data, the view's state, and the one way to make elements. html.c joins the files in order.
/* exported summary, outline, events, sessionsById, fill, html, svg, view, change, number, plural,
   clip, stamp, card, legend, groupBy, isRefused, origins, medium, chartRoom */
"use strict";

const load = (id) => JSON.parse(document.getElementById(id).textContent);
const { summary, outline } = load("report-data");
const sessionsById = new Map(summary.sessions.map((session) => [session.session_id, session]));
const origins = new Set(summary.origins.map((origin) => origin.session_id));
const medium = { printing: false };

// A session that found no room in the summary comes as its name alone.
const events = load("event-data").map((row) => {
	const [time, place, type, verdict, alert, process, what, reason, writer] = row;
	const session = typeof place === "number" ? summary.sessions[place] : { session: place };

	return { time, session, type, verdict, alert, process, what, reason,
		writer: summary.sessions[writer] };
});

const isRefused = (event) => event.verdict === "deny" || event.verdict === "audit";

// Strings among the children become text nodes, so nothing is ever parsed as markup.
function fill(element, attributes, children) {
	for (const [name, value] of Object.entries(attributes)) {
		if (typeof value === "function")
			element.addEventListener(name, value);
		else
			element.setAttribute(name, value);
	}
	element.append(...children.flat().filter(Boolean));
	return element;
}

function html(tag, attributes, ...children) {
	return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
	return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// The filters live in the URL's hash, so that a view can be passed on and Back undoes a step.
function view(name) {
	return new URLSearchParams(location.hash.slice(1)).get(name) || "";
}

function change(values) {
	const state = new URLSearchParams(location.hash.slice(1));

	for (const [name, value] of Object.entries({ all: "", page: "", ...values })) {
		if (value)
			state.set(name, value);
		else
			state.delete(name);
	}
	// An empty hash would scroll to the top.
	location.hash = state.toString() || "all";
}

const number = (value) => value.toLocaleString("en-US");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const stamp = (time) => new Date(time).toISOString().slice(0, 23).replace("T", " ");

// Keeps both ends, as names tend to differ at either.
function clip(text, most) {
	const letters = [...text], half = Math.floor((most - 1) / 2);

	if (letters.length <= most)
		return text;
	return `${letters.slice(0, most - 1 - half).join("")}\u2026${letters.slice(-half).join("")}`;
}

function groupBy(items, keyOf) {
	const groups = new Map();

	for (const item of items) {
		const key = keyOf(item);

		if (!groups.has(key))
			groups.set(key, []);
		groups.get(key).push(item);
	}
	return groups;
}

// The width that a drawing has, in pixels. Paper is taken to be A4.
function chartRoom() {
	return medium.printing ? 680 : Math.min(document.documentElement.clientWidth - 50, 1200);
}

function card(id, title, aside, ...children) {
	return html("section", { id, class: "card" },
		html("header", {}, html("h2", { tabindex: -1 }, title), aside), ...children);
}

function legend(entries) {
	return html("div", { class: "legend" }, entries.map(([kind, text]) =>
		html("span", {}, html("i", { class: `key ${kind}` }), text)));
}
