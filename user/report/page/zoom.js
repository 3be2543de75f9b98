// SPDX-License-Identifier: GPL-2.0-only OR MIT
// The span of time that the timeline and the list of events show, and the ways to change it.
/* global events, html, svg, view, change, action */
/* exported shownSpan, zoomedSpan, zoomButtons, zoomOnDrag */

const wholeSpan = () => ({ from: events[0].time, to: events[events.length - 1].time });

function shownSpan() {
	const whole = wholeSpan();
	const bound = (name) =>
		Math.min(Math.max(Number(view(name)) || whole[name], whole.from), whole.to);

	return { from: bound("from"), to: Math.max(bound("to"), bound("from") + 1) };
}

function zoomedSpan() {
	return events.length && (view("from") || view("to")) ? shownSpan() : null;
}

function zoomTo(middle, length) {
	const whole = wholeSpan();
	const from = Math.round(Math.max(Math.min(middle - length / 2, whole.to - length), whole.from));

	change(length >= whole.to - whole.from ? { from: "", to: "" } : { from, to: from + length });
}

function zoomButtons({ from, to }) {
	const whole = wholeSpan(), length = to - from, middle = from + length / 2;
	const zoomed = Boolean(zoomedSpan());

	return html("div", { class: "buttons" },
		action("Zoom in", () => zoomTo(middle, Math.ceil(length / 2)), length > 1),
		action("Zoom out", () => zoomTo(middle, 2 * length), zoomed),
		action("Earlier", () => zoomTo(middle - length / 2, length), from > whole.from),
		action("Later", () => zoomTo(middle + length / 2, length), zoomed && to < whole.to),
		action("All times", () => change({ from: "", to: "" }), zoomed));
}

function zoomOnDrag(chart, scale, height) {
	const brush = svg("rect", { class: "brush", height });
	const xOf = (pointer) => {
		const box = chart.getBoundingClientRect();

		return (pointer.clientX - box.left) / box.width * scale.width;
	};
	let start = 0;

	chart.append(brush);
	chart.addEventListener("pointerdown", (pointer) => {
		start = xOf(pointer) >= scale.left ? xOf(pointer) : 0;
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
	chart.addEventListener("pointercancel", () => {
		start = 0;
		brush.setAttribute("width", 0);
	});
}
