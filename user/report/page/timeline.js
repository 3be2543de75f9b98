// SPDX-License-Identifier: GPL-2.0-only OR MIT
// A lane for each session. Events fall into bins, so the drawing is as large for any number.
/* global summary, events, html, svg, view, change, number, plural, clip, stamp, card, legend,
   groupBy, isRefused */
/* exported timelineCard */

const CHART = { width: 1200, left: 170, right: 1184, top: 24, lane: 25, bins: 200 };
const FIRST_LANES = 12, MORE_LANES = 50;
const MARKS = {
	foreign: "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z",
	alert: "m0-6 6 6-6 6-6-6z",
	denial: "m-5.5-5h11l-5.5 11z",
};
const eventsBySession = groupBy(events, (event) => event.session);
let lanesShown = FIRST_LANES;

function markOf(event) {
	if (event.alert)
		return isRefused(event) ? "denial" : "alert";
	return event.type === "foreign" ? "foreign" : "";
}

function timeScale() {
	const first = events[0].time, last = events[events.length - 1].time;
	const bound = (name, whole) => Math.min(Math.max(Number(view(name)) || whole, first), last);
	const from = bound("from", first), to = Math.max(bound("to", last), from + 1);
	const width = CHART.right - CHART.left;
	const within = (share) => Math.min(Math.max(share, 0), 1);

	return {
		from,
		to,
		x: (time) => CHART.left + within((time - from) / (to - from)) * width,
		time: (x) => Math.round(from + within((x - CHART.left) / width) * (to - from)),
		bin: (time) => Math.min(Math.floor((time - from) / (to - from) * CHART.bins),
			CHART.bins - 1),
	};
}

function axis(scale, height) {
	const second = 1000, minute = 60 * second, hour = 60 * minute, day = 24 * hour;
	const least = (scale.to - scale.from) / 9, ticks = [];
	const step = [1, 5, 20, 100, 250, second, 5 * second, 15 * second, minute, 2 * minute,
		5 * minute, 15 * minute, 30 * minute, hour, 3 * hour, 12 * hour]
		.find((size) => size >= least) || Math.ceil(least / day) * day;
	const part = step < second ? [11, 23] : step < minute ? [11, 19] :
		step < 3 * hour ? [11, 16] : step < day ? [5, 16] : [0, 10];

	for (let time = Math.ceil(scale.from / step) * step; time <= scale.to; time += step) {
		const x = scale.x(time), anchor = x > CHART.right - 40 ? "end" : "middle";

		ticks.push(svg("path", { class: "grid", d: `M${x} ${CHART.top - 4}V${height}` }),
			svg("text", { class: "tick", x, y: 12, "text-anchor": anchor },
				stamp(time).slice(...part)));
	}
	return ticks;
}

function activity(list, scale, middle) {
	const within = list.filter((event) => event.time >= scale.from && event.time <= scale.to);
	const marked = groupBy(within.filter(markOf), (e) => `${markOf(e)} ${scale.bin(e.time)}`);
	const width = (CHART.right - CHART.left) / CHART.bins, order = Object.keys(MARKS);
	const bars = [...groupBy(within, (event) => scale.bin(event.time))].map(([bin, group]) => {
		const height = Math.min(3 + 2 * Math.log2(group.length), CHART.lane - 9);

		return `M${CHART.left + bin * width} ${middle - height / 2}h${width - 1.5}v${height}` +
			`h${1.5 - width}z`;
	});
	const marks = [...marked.values()]
		.sort(([a], [b]) => order.indexOf(markOf(a)) - order.indexOf(markOf(b)))
		.map(([event, ...rest]) => svg("path", {
			class: `mark ${markOf(event)}`,
			d: `M${scale.x(event.time)} ${middle}${MARKS[markOf(event)]}`,
		}, svg("title", {}, `${stamp(event.time)} ${event.type}: ${event.what}`,
			rest.length ? `\nand ${number(rest.length)} more` : "")));

	return [svg("path", { class: "activity", d: bars.join("") }), ...marks];
}

function lifeOf(session, scale, middle) {
	const start = Date.parse(session.started) || scale.from;
	const end = Date.parse(session.ended) || scale.to, taint = Date.parse(session.tainted_at);
	const bar = (kind, from) => from <= scale.to && end >= scale.from && svg("rect", {
		class: kind, x: scale.x(from), y: middle - 9, rx: 4, height: 18,
		width: Math.max(scale.x(end) - scale.x(from), 2),
	});

	return [bar("life", start), bar("life tainted", taint)];
}

function lane(session, row, scale) {
	const middle = CHART.top + (row + 0.5) * CHART.lane, id = session.session_id;
	const chosen = view("session") === id;
	const choose = () => change({ session: chosen ? "" : id });

	return svg("g", { class: `lane ${chosen ? "chosen" : ""}` },
		svg("rect", { class: "band", y: middle - CHART.lane / 2, width: CHART.width,
			height: CHART.lane, rx: 4 }),
		svg("text", {
			class: session.tainted === null ? "label" : "label tainted", x: 6, y: middle + 4,
			tabindex: 0, click: choose, keydown: (key) => key.key === "Enter" && choose(),
		}, clip(session.session || id, 21), svg("title", {}, `${session.session} (${id})`)),
		lifeOf(session, scale, middle),
		activity(eventsBySession.get(session) || [], scale, middle));
}

function zoomOnDrag(chart, scale, height) {
	const brush = svg("rect", { class: "brush", height });
	const xOf = (pointer) => {
		const box = chart.getBoundingClientRect();

		return (pointer.clientX - box.left) / box.width * CHART.width;
	};
	let start = 0;

	chart.append(brush);
	chart.addEventListener("pointerdown", (pointer) => {
		start = xOf(pointer) >= CHART.left ? xOf(pointer) : 0;
		if (start)
			chart.setPointerCapture(pointer.pointerId);
	});
	chart.addEventListener("pointermove", (pointer) => {
		brush.setAttribute("x", Math.min(start, xOf(pointer)));
		brush.setAttribute("width", start && Math.abs(start - xOf(pointer)));
	});
	chart.addEventListener("pointerup", (pointer) => {
		const [left, right] = [start, xOf(pointer)].sort((a, b) => a - b);

		if (start && right - left > 4)
			change({ from: scale.time(left), to: scale.time(right) });
		start = 0;
	});
}

// The summary has the sessions that matter first. Those that fit are drawn in order of their start.
function timelineCard() {
	if (!events.length)
		return card("timeline", "Timeline", html("span", { class: "aside" }, "No events."));

	const scale = timeScale();
	const active = summary.sessions.filter((session) => (eventsBySession.get(session) || [])
		.some((event) => event.time >= scale.from && event.time <= scale.to));
	const lanes = active.filter((one, i) => i < lanesShown || one.session_id === view("session"))
		.sort((a, b) => Date.parse(a.started) - Date.parse(b.started));
	const drawn = new Set(lanes), others = active.length - lanes.length;
	const height = CHART.top + (lanes.length + (others ? 1 : 0)) * CHART.lane;
	const bottom = height - CHART.lane / 2;
	const chart = svg("svg", { viewBox: `0 0 ${CHART.width} ${height}` }, axis(scale, height),
		lanes.map((session, row) => lane(session, row, scale)),
		others && [svg("text", { class: "tick", x: 6, y: bottom + 4 }, plural(others, "other")),
			...activity(events.filter((event) => !drawn.has(event.session)), scale, bottom)]);
	const showMore = () => {
		lanesShown += MORE_LANES;
		document.getElementById("timeline").replaceWith(timelineCard());
	};

	zoomOnDrag(chart, scale, height);
	return card("timeline", "Timeline", [
		view("from") || view("to") ?
			html("button", { click: () => change({ from: "", to: "" }) }, "Zoom out") :
			html("span", { class: "aside" }, "UTC. Drag to zoom."),
		legend([["activity", "events"], ["foreign", "foreign read"], ["alert", "alert"],
			["denial", "denial"], ["tainted", "tainted"]]),
	], html("div", { class: "scroll chart" }, chart),
	others && html("button", { class: "more", click: showMore }, "Show more sessions"));
}
