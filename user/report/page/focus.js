// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Keeps the reader's place while parts of the page are drawn anew.
/* global html */
/* exported keepingPlace, goTo, action, choosable */

// A control's `data-key` names it within its card, so that its successor can be found.
function keepingPlace(draw) {
	const before = document.activeElement, place = before.closest(".card");
	const scrolled = [...document.querySelectorAll(".chart")]
		.map((chart) => [chart.closest(".card").id, chart.scrollLeft]);

	draw();
	for (const [id, left] of scrolled)
		document.querySelectorAll(`#${id} .chart`).forEach((chart) => chart.scrollTo(left, 0));
	if (!place || before.isConnected)
		return;

	const now = document.getElementById(place.id);

	([...now.querySelectorAll("[data-key]")]
		.find((control) => control.dataset.key === before.dataset.key) || now.querySelector("h2"))
		.focus();
}

function goTo(id) {
	const target = document.getElementById(id);

	target.querySelector("h2").focus({ preventScroll: true });
	target.scrollIntoView();
}

// A button that is disabled in earnest would drop the focus.
function action(text, act, enabled = true) {
	return html("button",
		{ "data-key": text, "aria-disabled": !enabled, click: () => enabled && act() }, text);
}

// The attributes that make a part of a drawing act as a button.
function choosable(key, label, chosen, choose) {
	const keydown = (press) => {
		if (press.key === "Enter" || press.key === " ") {
			press.preventDefault();
			choose();
		}
	};

	return { role: "button", tabindex: 0, "data-key": key, "aria-label": label,
		"aria-pressed": chosen, click: choose, keydown };
}
