// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Puts the page together.
/* global summary, outline, html, number, plural, sectionCard, timelineCard, graphCard, eventsCard,
   showEvents */

function figure(target, label, value, tone, detail) {
	return html("button", {
		class: `figure ${tone || ""}`,
		click: () => document.getElementById(target).scrollIntoView(),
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
			`and ${number(totals.consumed)} trusted`),
		figure("hosts", "Hosts called", number(totals.hosts) + (summary.left_out.hosts ? "+" : ""),
			"", plural(totals.connections, "connection")),
		complete ?
			figure("events", "Record", whole ? "Complete" : "No gaps", "good",
				plural(totals.events, "event")) :
			figure("gaps", "Record", plural(gaps.length, "gap"), "warn",
				absent ? `${plural(absent, "event")} missing` : "of unknown size"));
}

function redraw() {
	document.getElementById("timeline").replaceWith(timelineCard());
	document.getElementById("graph").replaceWith(graphCard());
	showEvents();
}

document.title = `portcullis: ${outline.headline}`;
document.body.append(html("main", {},
	html("header", { id: "top" }, html("p", { class: "brand" }, "portcullis report"),
		html("h1", {}, outline.headline), html("p", {}, `${outline.span} ${outline.record}`)),
	figures(), timelineCard(), graphCard(),
	outline.sections.filter(({ id, rows }) => id !== "gaps" || rows.length).map(sectionCard),
	eventsCard()));
showEvents();
addEventListener("hashchange", redraw);
