// SPDX-License-Identifier: GPL-2.0-only OR MIT
// A lane for each session. Events fall into bins, so the drawing is as large for any number.
/* global summary, events, html, svg, view, change, number, plural, clip, stamp, card, legend,
   groupBy, isRefused, origins, chartRoom, choosable, keepingPlace, shownSpan, zoomButtons,
   zoomOnDrag */
/* exported timelineCard */

const CHART = { top: 24, lane: 32, bin: 5, tick: 100 };
const FIRST_LANES = 12, MORE_LANES = 50;
// Each kind has its own height in a lane, so that none covers another.
const MARKS = [
	["foreign", (event) => event.type === "foreign", "m-4-9a4 4 0 1 0 8 0a4 4 0 1 0-8 0z"],
	["alert", (event) => event.alert && !isRefused(event), "m0-4.5 4.5 4.5-4.5 4.5-4.5-4.5z"],
	["denial", (event) => event.alert && isRefused(event), "m-4.5 5h9l-4.5 8z"],
];
const eventsBySession = groupBy(events, (event) => event.session);
let lanesShown = FIRST_LANES;

function timeScale() {
	const { from, to } = shownSpan(), width = Math.max(chartRoom(), 240);
	const left = width < 600 ? 112 : 170, right = width - 10;
	const bins = Math.floor((right - left) / CHART.bin);
	const within = (share) => Math.min(Math.max(share, 0), 1);

	return {
		from, to, width, left, right, bins,
		x: (time) => left + within((time - from) / (to - from)) * (right - left),
		time: (x) => Math.round(from + within((x - left) / (right - left)) * (to - from)),
		bin: (time) => Math.min(Math.floor((time - from) / (to - from) * bins), bins - 1),
	};
}

function axis(scale, height) {
	const second = 1000, minute = 60 * second, hour = 60 * minute, day = 24 * hour;
	const least = (scale.to - scale.from) * CHART.tick / (scale.right - scale.left);
	const ticks = [];
	const multiples = (unit, factors) => factors.map((factor) => factor * unit);
	const step = [1, 2, 5, 10, 20, 50, 100, 200, 500, ...multiples(second, [1, 2, 5, 10, 15, 30]),
		...multiples(minute, [1, 2, 5, 10, 15, 30]), ...multiples(hour, [1, 2, 3, 6, 12])]
		.find((size) => size >= least) || Math.ceil(least / day) * day;
	const part = step < second ? [11, 23] : step < minute ? [11, 19] :
		step < 3 * hour ? [11, 16] : step < day ? [5, 16] : [0, 10];

	for (let time = Math.ceil(scale.from / step) * step; time <= scale.to; time += step) {
		const x = scale.x(time), anchor = x > scale.right - 40 ? "end" : "middle";

		ticks.push(svg("path", { class: "grid", d: `M${x} ${CHART.top - 4}V${height}` }),
			svg("text", { class: "tick", x, y: 12, "text-anchor": anchor },
				stamp(time).slice(...part)));
	}
	return ticks;
}

function activity(list, scale, middle) {
	const within = list.filter((event) => event.time >= scale.from && event.time <= scale.to);
	const width = (scale.right - scale.left) / scale.bins;
	const bars = [...groupBy(within, (event) => scale.bin(event.time))].map(([bin, group]) => {
		const height = Math.min(3 + 2 * Math.log2(group.length), 16);

		return `M${scale.left + bin * width} ${middle - height / 2}h${width - 1.5}v${height}` +
			`h${1.5 - width}z`;
	});
	const marks = MARKS.flatMap(([kind, applies, shape]) =>
		[...groupBy(within.filter(applies), (event) => scale.bin(event.time)).values()]
			.map(([event, ...rest]) => svg("path",
				{ class: `mark ${kind}`, d: `M${scale.x(event.time)} ${middle}${shape}` },
				svg("title", {}, `${stamp(event.time)} ${event.type}: ${event.what}`,
					rest.length ? `\nand ${number(rest.length)} more` : ""))));

	return [svg("path", { class: "activity", d: bars.join("") }), ...marks];
}

function lifeOf(session, scale, middle) {
	const start = Date.parse(session.started) || scale.from;
	const end = Date.parse(session.ended) || scale.to, taint = Date.parse(session.tainted_at);
	const bar = (kind, from) => from <= scale.to && end >= scale.from && svg("rect", {
		class: kind, x: scale.x(from), y: middle - 14, rx: 4, height: 28,
		width: Math.max(scale.x(end) - scale.x(from), 2),
	});

	return [bar("life", start), bar("life tainted", taint)];
}

function lane(session, row, scale) {
	const middle = CHART.top + (row + 0.5) * CHART.lane, id = session.session_id;
	const chosen = view("session") === id, name = session.session || id;
	const choose = () => change({ session: chosen ? "" : id });

	return svg("g", { class: `lane ${chosen ? "chosen" : ""}` },
		svg("rect", { class: "band", y: middle - CHART.lane / 2, width: scale.width,
			height: CHART.lane, rx: 4 }),
		svg("text", {
			class: session.tainted === null ? "label" : "label tainted", x: 6,
			y: middle + (origins.has(id) ? 0 : 4), ...choosable(id, name, chosen, choose),
		}, clip(name, Math.floor((scale.left - 12) / 7.3)), svg("title", {}, `${name} (${id})`)),
		origins.has(id) && svg("text", { class: "origin", x: 6, y: middle + 12 }, "origin"),
		lifeOf(session, scale, middle),
		activity(eventsBySession.get(session) || [], scale, middle));
}

// The summary has the sessions that matter first. Those that fit are drawn in order of their start.
function timelineCard() {
	if (!events.length)
		return card("timeline", "Timeline", html("span", { class: "aside" }, "No events."));

	const scale = timeScale();
	const active = summary.sessions.filter((session) => (eventsBySession.get(session) || [])
		.some((event) => event.time >= scale.from && event.time <= scale.to));
	const named = [view("session"), ...[...origins].slice(0, FIRST_LANES)];
	const lanes = active.filter((one, i) => i < lanesShown || named.includes(one.session_id))
		.sort((a, b) => Date.parse(a.started) - Date.parse(b.started));
	const drawn = new Set(lanes), others = active.length - lanes.length;
	const height = CHART.top + (lanes.length + (others ? 1 : 0)) * CHART.lane;
	const bottom = height - CHART.lane / 2;
	const chart = svg("svg", { viewBox: `0 0 ${scale.width} ${height}` }, axis(scale, height),
		lanes.map((session, row) => lane(session, row, scale)),
		others && [svg("text", { class: "tick", x: 6, y: bottom + 4 }, plural(others, "other")),
			...activity(events.filter((event) => !drawn.has(event.session)), scale, bottom)]);
	const showMore = () => {
		lanesShown += MORE_LANES;
		keepingPlace(() => document.getElementById("timeline").replaceWith(timelineCard()));
	};

	zoomOnDrag(chart, scale, height);
	return card("timeline", "Timeline", [
		html("span", { class: "aside" }, "UTC. Drag to zoom."), zoomButtons(scale),
		legend([["activity", "events"], ["foreign", "foreign read"], ["alert", "alert"],
			["denial", "denial"], ["tainted", "tainted"]]),
	], html("div", { class: "scroll chart" }, chart),
	others && html("button", { class: "more", "data-key": "more", click: showMore },
		"Show more sessions"));
}
