// SPDX-License-Identifier: GPL-2.0-only OR MIT
// Which sessions and files the graph shows, and where. Sessions and files take turns by column.
// All is laid out from left to right; a graph that is to run downwards gets sizes to suit, and is
// turned when it is drawn.
/* global summary, sessionsById, groupBy */
/* exported layOut, BOX */

const BOX = { width: 148, gap: 30, height: 44, spacing: 12, passage: 18, margin: 6 };
const FEW_TAKINGS = 12, MOST_TAKINGS = 30, MOST_READERS = 3;

const writerOf = (taking) => taking.writer_id || "unknown";
const fileOf = (taking) => `${writerOf(taking)} ${taking.files[0]}`;

function isTainted(id) {
	return sessionsById.has(id) && sessionsById.get(id).tainted !== null;
}

function concern(taking) {
	if (taking.missed)
		return 0;
	return (taking.kind === "foreign") * (1 + isTainted(taking.session_id)) + taking.writer_tainted;
}

// The takings upstream and downstream of a session, the nearest first.
function around(id) {
	const found = new Map();

	for (const [near, far] of [[writerOf, (t) => t.session_id], [(t) => t.session_id, writerOf]]) {
		const next = groupBy(summary.takings, near), distances = new Map([[id, 0]]);

		for (const [session, distance] of distances) {
			for (const taking of next.get(session) || []) {
				if (!found.has(taking))
					found.set(taking, distance);
				if (!distances.has(far(taking)))
					distances.set(far(taking), distance + 1);
			}
		}
	}
	return [...found.keys()].sort((a, b) => found.get(a) - found.get(b));
}

function byConcern() {
	return [...summary.takings].sort((a, b) => concern(b) - concern(a) ||
		Date.parse(a.time) - Date.parse(b.time));
}

// Where not all fit, trusted ones would only bury the rest.
function thin(takings, focus) {
	const kept = takings.filter((taking) => concern(taking) || taking.session_id === focus ||
		writerOf(taking) === focus);

	return takings.length > MOST_TAKINGS && kept.length ? kept : takings;
}

// If there are too many, a file's untainted readers past the first few become one box.
function choose(takings) {
	const chosen = [], readers = new Map(), crowds = new Map();
	let omitted = 0;

	for (const taking of takings) {
		const file = fileOf(taking), count = readers.get(file) || 0;
		const wanted = takings.length <= FEW_TAKINGS || count < MOST_READERS ||
			isTainted(taking.session_id);

		if (wanted && chosen.length < MOST_TAKINGS) {
			chosen.push(taking);
			readers.set(file, count + 1);
		} else if (count) {
			crowds.set(file, [...crowds.get(file) || [], taking]);
		} else {
			omitted++;
		}
	}
	return { chosen, crowds, omitted };
}

function reaches(from, to, seen = new Set()) {
	if (from === to)
		return true;
	if (seen.has(from))
		return false;
	seen.add(from);
	return from.after.some((next) => reaches(next, to, seen));
}

// In order of time, so that in an exchange it is the later taking that points back.
function connect({ chosen, crowds }) {
	const nodes = new Map(), links = [];
	const node = (key, fields) => nodes.get(key) ||
		nodes.set(key, { before: [], after: [], ...fields }).get(key);
	const link = (from, to, taking) => {
		const back = reaches(to, from);

		links.push({ from, to, taking, back, through: [] });
		if (!back) {
			from.after.push(to);
			to.before.push(from);
		}
	};

	for (const taking of chosen.sort((a, b) => Date.parse(a.time) - Date.parse(b.time))) {
		const id = writerOf(taking), reader = taking.session_id;
		const writer = node(id, { kind: "session", id, name: taking.writer });
		const file = node(fileOf(taking), { kind: "file", takings: [] });

		writer.tainted = writer.tainted || taking.writer_tainted;
		if (file.takings.push(taking) === 1)
			link(writer, file);
		link(file, node(reader, { kind: "session", id: reader, name: taking.session }), taking);
	}
	for (const [file, takings] of crowds) {
		const readers = [...new Set(takings.map((taking) => taking.session_id))];
		const crowd = node(`crowd ${file}`,
			{ kind: "crowd", count: readers.length, tainted: readers.filter(isTainted).length });

		link(nodes.get(file), crowd, {
			kind: takings.some((taking) => taking.kind === "foreign") ? "foreign" : "consume",
			inferred: takings.every((taking) => taking.inferred),
			count: takings.reduce((sum, taking) => sum + taking.count, 0),
		});
	}
	return { nodes: [...nodes.values()], links };
}

function columnOf(node) {
	if (node.column === undefined)
		node.column = Math.max(-1, ...node.before.map(columnOf)) + 1;
	return node.column;
}

// A link across columns gets a place of its own in each, so that it crosses no box.
function addPassages(nodes, link) {
	let last = link.from;

	for (let column = last.column + 1; !link.back && column < link.to.column; column++) {
		last = { kind: "passage", column, before: [last] };
		link.through.push(last);
		nodes.push(last);
	}
	link.to.before = link.to.before.map((node) => node === link.from ? last : node);
}

// Each wants to be level with what leads to it. A run of boxes that collide shares the shift.
function stack(column, row) {
	const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
	const sizeOf = (node) => node.kind === "passage" ? BOX.passage : row;
	const runs = [];
	let free = 0;

	for (const node of column) {
		node.wish = node.before.length ? mean(node.before.map((other) => other.y)) : free;
		free += row;
	}
	for (const node of column.sort((a, b) => a.wish - b.wish)) {
		let run = { nodes: [node], size: sizeOf(node), middle: node.wish };

		while (runs.length) {
			const last = runs[runs.length - 1], nodes = [...last.nodes, ...run.nodes];

			if (last.middle + last.size / 2 <= run.middle - run.size / 2)
				break;
			runs.pop();
			run = { nodes, size: last.size + run.size, middle: mean(nodes.map((n) => n.wish)) };
		}
		runs.push(run);
	}
	for (const run of runs) {
		let top = run.middle - run.size / 2;

		for (const node of run.nodes) {
			node.y = top + sizeOf(node) / 2;
			top += sizeOf(node);
		}
	}
}

function layOut(focus, down) {
	const [length, breadth] = down ? [BOX.height, BOX.width] : [BOX.width, BOX.height];
	const all = focus ? around(focus) : byConcern(), takings = thin(all, focus);
	const choice = choose(takings), omitted = choice.omitted + all.length - takings.length;
	const { nodes, links } = connect(choice);

	nodes.forEach(columnOf);
	links.forEach((link) => addPassages(nodes, link));
	[...groupBy(nodes, columnOf)].sort(([a], [b]) => a - b)
		.forEach(([, column]) => stack(column, breadth + BOX.spacing));

	const top = Math.min(...nodes.map((node) => node.y)) - breadth / 2 - BOX.margin;

	for (const node of nodes) {
		node.width = length;
		node.x = BOX.margin + node.column * (length + BOX.gap);
		node.y -= top;
	}

	const along = Math.max(...nodes.map((node) => node.x)) + length + BOX.margin;
	const across = Math.max(...nodes.map((node) => node.y)) + breadth / 2 + BOX.margin;

	return { nodes, links, omitted, down, along, across };
}
