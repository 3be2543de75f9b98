// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Puts the page together.
/* global summary, outline, html, number, plural, sectionCard, timelineCard, graphCard, eventsCard,
   showEvents, showAllRows, sessionButton, keepingPlace, goTo, medium, chartRoom, clip */

function figure(target, label, value, tone, detail) {
	return html("button", {
		class: `figure ${tone || ""}`,
		click: () => goTo(target),
	}, html("span", {}, label), html("strong", {}, value), html("small", {}, detail));
}

function figures() {
	const { totals, complete, gaps } = summary;
	const whole = !totals.unended && !summary.left_out.sessions;
	const absent = totals.lost + totals.missing;

	return html("nav", { id: "figures" },
		figure("sessions", "Tainted", number(totals.tainted), totals.tainted && "bad",
			`of ${plural(totals.sessions, "session")}`),
		figure("alerts", "Alerts", number(totals.alerts), totals.alerts && "warn",
			plural(totals.findings, "finding")),
		figure("denials", "Denials", number(totals.denied), totals.denied && "bad",
			totals.audited ? `and ${number(totals.audited)} in audit mode` : "by policy"),
		figure("takings", "Foreign reads", number(totals.foreign), totals.foreign && "foreign",
			`and ${number(totals.consumed)} trusted` +
			(totals.missed ? `, ${number(totals.missed)} missed` : "")),
		figure("hosts", "Hosts called", number(totals.hosts) + (summary.left_out.hosts ? "+" : ""),
			"", plural(totals.connections, "connection")),
		complete ?
			figure("events", "Record", whole ? "Complete" : "No gaps", "good",
				plural(totals.events, "event")) :
			figure("gaps", "Record", plural(gaps.length, "gap"), "warn",
				absent ? `${plural(absent, "event")} missing` : "of unknown size"));
}

// The second part of each sentence is the name of an origin, or of the report's own session.
const named = [summary.reach, ...summary.origins].filter(Boolean);

function originSentence(parts, n) {
	return html("p", { class: "origin" }, parts.map((part, i) => {
		if (i === 1)
			return sessionButton(part, named[n].session_id);
		return i % 2 ? html("code", {}, part) : part;
	}));
}

function headline() {
	const [first] = summary.origins, others = summary.origins.length - 1;

	if (!first || summary.reach)
		return outline.headline;
	return `${outline.headline}, starting from ${clip(first.session || first.session_id, 60)}` +
		(others ? ` and ${plural(others, "other")}` : "");
}

let drawnRoom = chartRoom();

function redraw() {
	drawnRoom = chartRoom();
	keepingPlace(() => {
		document.getElementById("timeline").replaceWith(timelineCard());
		document.getElementById("graph").replaceWith(graphCard());
		showEvents();
	});
}

function setPrinting(printing) {
	medium.printing = printing;
	keepingPlace(() => showAllRows(printing));
	redraw();
}

const sections = outline.sections.filter(({ id, rows }) =>
	rows.length || !["gaps", "reached", "requests", "decisions"].includes(id));

document.title = `portcullis: ${headline()}`;
document.body.append(html("main", {},
	html("header", { id: "top" }, html("p", { class: "brand" }, "portcullis report"),
		html("h1", {}, headline()), outline.origins.map(originSentence),
		html("p", {}, `${outline.span} ${outline.record}`)),
	sections.filter(({ id }) => id === "reached").map(sectionCard),
	figures(), timelineCard(), graphCard(),
	sections.filter(({ id }) => id !== "reached").map(sectionCard),
	eventsCard()));
showEvents();
addEventListener("hashchange", redraw);
addEventListener("resize", () => chartRoom() === drawnRoom || redraw());
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
