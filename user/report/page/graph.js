// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Draws the sessions and the files between them.
/* global sessionsById, fill, html, svg, view, change, number, plural, clip, card, legend, layOut,
   BOX, origins, medium, chartRoom, action, choosable */
/* exported graphCard */

const RETURN_ROOM = 26, NARROW = 600, MOST_SHRINKING = 0.75;

function box(node, kind, [title, subtitle], hint, handlers = {}) {
	const { width } = BOX, fold = 10;
	const outline = node.kind === "file" ?
		svg("path", { d: `M0 0H${width - fold}l${fold} ${fold}V${BOX.height}H0z` +
			`M${width - fold} 0v${fold}h${fold}` }) :
		svg("rect", { width, height: BOX.height, rx: 9 });

	return svg("g", { class: `node ${kind}`, ...handlers },
		outline, svg("title", {}, hint),
		svg("text", { x: 10, y: 19 }, clip(title, 17)),
		svg("text", { x: 10, y: 34, class: "sub" }, clip(subtitle, 21)));
}

function sessionBox(node) {
	if (node.id === "unknown")
		return box(node, "unknown", ["unknown writer", "no session on record"], "");

	const session = sessionsById.get(node.id) || { session: node.name, tainted: null };
	const tainted = session.tainted !== null || node.tainted, chosen = view("session") === node.id;
	const name = session.session || node.id;
	const choose = () => change({ session: chosen ? "" : node.id });
	const marks = [origins.has(node.id) && "origin", tainted && "tainted"].filter(Boolean);
	const subtitle = [...marks, session.group || session.node].filter(Boolean);

	return box(node, `session ${marks.join(" ")} ${chosen ? "chosen" : ""}`,
		[name, subtitle.join(" \u00b7 ")],
		`${name} (${node.id})${session.tainted ? `\ntainted by: ${session.tainted}` : ""}`,
		choosable(node.id, [name, ...marks].join(", "), chosen, choose));
}

function fileBox(node) {
	const files = [...new Set(node.takings.flatMap((taking) => taking.files))];
	const [, place, name] = /^(.*[/:])(.*)$/s.exec(files[0]) || ["", "", files[0]];

	return box(node, "file", [name, files.length > 1 ? `${clip(place, 12)} and more` : place],
		files.join("\n"));
}

function crowdBox(node) {
	return box(node, `crowd ${node.tainted ? "tainted" : ""}`, [`${number(node.count)} more`,
		node.tainted ? `${number(node.tainted)} tainted` : "none tainted"], "");
}

function route({ from, to, through, back }, floor) {
	const end = to.x - 6;
	let x = from.x + from.width, y = from.y, path = `M${x} ${y}`;

	if (back) {
		const right = x + BOX.gap / 2, left = to.x - BOX.gap / 2;

		return `${path}Q${right} ${y} ${right} ${y + 12}V${floor - 8}q0 8-8 8H${left + 8}` +
			`q-8 0-8-8V${to.y + 18}q0-8 9-8`;
	}
	for (const stop of [...through, { x: end, y: to.y, width: 0 }]) {
		const middle = (x + stop.x) / 2;

		path += `C${middle} ${y} ${middle} ${stop.y} ${stop.x} ${stop.y}h${stop.width}`;
		[x, y] = [stop.x + stop.width, stop.y];
	}
	return path;
}

function arrow(link, floor) {
	const { taking, to } = link;
	const kind = !taking ? "" : taking.denied || taking.missed ? "denied" : taking.kind;

	return svg("g", { class: `edge ${kind} ${taking && taking.inferred ? "inferred" : ""}` },
		svg("path", { d: route(link, floor) }),
		svg("path", { class: "head", d: `M${to.x} ${to.y + (link.back ? 10 : 0)}l-7-4v8z` }),
		taking && svg("title", {}, `${taking.kind}, ${plural(taking.count, "time")}`));
}

function placed(node, down) {
	const boxes = { session: sessionBox, file: fileBox, crowd: crowdBox };
	const [x, y] = down ? [node.y - BOX.width / 2, node.x] : [node.x, node.y - BOX.height / 2];

	return fill(boxes[node.kind](node), { transform: `translate(${x} ${y})` }, []);
}

function drawing({ nodes, links, down, along, across }) {
	const returns = links.some((link) => link.back) ? RETURN_ROOM : 0;
	const turned = (pair) => down ? pair.reverse() : pair;
	const [width, height] = turned([along + 2 * returns, across + returns]);
	const picture = svg("svg", { viewBox: [...turned([-returns, 0]), width, height].join(" ") },
		svg("g", down ? { transform: "matrix(0 1 1 0 0 0)" } : {},
			links.map((link) => arrow(link, across + returns - BOX.margin))),
		nodes.filter((node) => node.kind !== "passage").map((node) => placed(node, down)));

	// It shrinks a little to fit, and then scrolls.
	picture.style.maxWidth = `${width}px`;
	picture.style.minWidth = `${MOST_SHRINKING * width}px`;
	return html("div", { class: "scroll chart" }, picture);
}

// On a phone and on paper it runs downwards if that is narrower.
function fittingLayout(focus) {
	const wide = layOut(focus, false), room = chartRoom();

	if (MOST_SHRINKING * wide.along <= room || (room > NARROW && !medium.printing))
		return wide;

	const tall = layOut(focus, true);

	return tall.across < wide.along ? tall : wide;
}

function graphCard() {
	const title = "Sessions and the files between them", focus = view("session");
	const graph = fittingLayout(focus);
	const reset = focus && action("All sessions", () => change({ session: "" }));

	if (!graph.nodes.length) {
		return card("graph", title, [html("span", { class: "aside" },
			focus ? "None for this session." : "No session took another's work."), reset]);
	}
	return card("graph", title, [
		reset || html("span", { class: "aside" }, "Choose a session to follow it."),
		legend([["line foreign", "foreign"], ["line", "written or trusted"],
			["line denied", "denied or missed"], ["line inferred", "inferred"],
			["tainted", "tainted"],
			["origin", "origin"]]),
	], drawing(graph), graph.omitted && html("p", { class: "note" },
		`Not drawn: ${plural(graph.omitted, "row")} of the table "Who took whose work".`));
}
