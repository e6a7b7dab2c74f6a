
"use strict";
const byId = (id) => document.getElementById(id);
const { run, story, project, evidence } = JSON.parse(byId("data").textContent);
const { states, calls } = story;

/** Characters that would hide or reorder text are spelled out. */
const plain = (text) =>
  String(text).replaceAll("\r\n", "\n").replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, (it) => `\\u{${it.codePointAt(0).toString(16)}}`);

/** The only way by which a run's text gets into the page: as text nodes. */
function fill(node, children) {
  for (const child of children.flat(2)) if (child || child === 0) node.append(child instanceof Node ? child : plain(child));
  return node;
}
function make(node, attributes, children) {
  for (const name in attributes) node.setAttribute(name, attributes[name]);
  return fill(node, children);
}
const tag = (name, attributes, ...children) => make(document.createElement(name), attributes, children);
const shape = (name, attributes, ...children) => make(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const dollars = (cost) => (cost === null ? "cost not known" : `$${cost.toFixed(4)}`);
const code = (text) => tag("pre", { tabindex: 0 }, text);
const list = (items) => items.length > 0 && tag("ul", {}, items.map((it) => tag("li", {}, it)));
const part = (level, title, ...body) => body.flat().some(Boolean) && tag("section", {}, tag(level, {}, title), ...body);
const table = (heads, rows) =>
  rows.length > 0 &&
  tag("table", {}, tag("tr", {}, heads.map((it) => tag("th", { scope: "col" }, it))), rows.map((row) => tag("tr", {}, row.map((it) => tag("td", {}, it)))));
const reds = (tests) => list(tests.map((it) => `${it.test}: ${it.message}`));
const findings = (all) => all.map((it) => [tag("p", {}, `${it.severity} by ${it.gate}, ${it.path}:${it.line}: ${it.message}`), it.evidence && code(it.evidence)]);

/** `coverage` says for each line whether a test runs it. */
function diff(patch, coverage = []) {
  const kind = (line) => (/^(@@|diff --git|\+\+\+ |--- )/.test(line) ? "hunk" : { "+": "added", "-": "removed" }[line[0]]);
  const marks = { true: { class: "added tested", title: "A test runs this line" }, false: { class: "added untested", title: "No test runs this line" } };
  const row = (line, at) => (kind(line) ? tag("span", marks[coverage[at]] ?? { class: kind(line) }, line) : line);
  return patch && code(patch.split(/(?<=\n)/).map(row));
}

function request(call) {
  const fault = call.fault && tag("p", { class: "error" }, [call.fault.message, call.fault.cause].filter(Boolean).join(": "));
  const lookups = (call.lookups ?? []).map((it) => code(`${JSON.stringify(it.lookup)}\n\n${it.result}`));
  return [fault, call.request === null ? tag("p", {}, "This run was stored without its requests.") : code(call.request), ...lookups];
}

// The tree. Under each state, a block for each node that was edited in it, with a mark for each new state.

const KINDS = { start: "start", miss: "no better", better: "mends a test", rejected: "rejected by the judge", chosen: "in the result" };
const [CELL, INDENT, ROW] = [16, 24, 22];
const MARKS = { start: "m0 0h12v12h-12z", miss: "m2 2h8v8h-8z", better: "m6 -1l7 7l-7 7l-7 -7z", rejected: "m0 0h12l-6 13z", chosen: "m6 -1a7 7 0 1 0 .01 0z" };
const mark = (kind, x, y, more) => shape("path", { d: `M${x} ${y}${MARKS[kind]}`, class: kind, ...more });
const tree = byId("tree");
/** The states as they are drawn, from the top. */
const order = [];

states.forEach((state, index) => {
  const parent = states[state.parent];
  Object.assign(state, { index, blocks: new Map() });
  state.kind = !parent ? "start" : state.chosen ? "chosen" : state.verdict.startsWith("rejected") ? "rejected" : state.mended > parent.mended ? "better" : "miss";
  if (parent) (parent.blocks.get(state.node) ?? parent.blocks.set(state.node, []).get(state.node)).push(state);
});
for (const state of states.toReversed()) if ((state.won ||= state.chosen) && state.parent !== null) states[state.parent].won = true;

function draw() {
  const [edges, marks] = [shape("g", { "aria-hidden": true }), shape("g", {})];
  const room = byId("scroller").clientWidth - 48;
  let [y, width] = [4, 0];
  const label = (x, text) => {
    edges.append(shape("text", { x, y: y + 11 }, text));
    width = Math.max(width, x + text.length * 8);
  };
  const edge = (from, x, won) => edges.append(shape("path", { class: won ? "edge won" : "edge", d: `M${from.x + 6} ${from.y + 12}V${y + 6}H${x - 3}` }));
  const place = (state, x) => {
    Object.assign(state, { x, y, position: order.push(state) - 1 });
    marks.append(mark(state.kind, x, y, { id: `s${state.index}`, role: "option", "aria-label": plain(`${state.label}: ${KINDS[state.kind]}`) }));
    width = Math.max(width, x + CELL);
  };
  // A stack, since a line of descent can be longer than the script's own may get.
  const pending = states.filter((it) => it.parent === null).map((state) => ({ state, x: 4 })).reverse();
  while (pending.length > 0) {
    const { state, block, from, x } = pending.pop();
    if (from) edge(from, x, state ? state.won : block.some((it) => it.won));
    if (state) {
      place(state, x);
      label(x + 20, from ? state.label : state.result || state.label);
      pending.push(...[...state.blocks.values()].reverse().map((block) => ({ block, from: state, x: x + INDENT })));
      y += ROW;
      continue;
    }
    label(x, `${block[0].node} · ${count(block.length, "state")}`);
    const [stem, columns] = [{ x, y: y + 4 }, Math.max(10, Math.floor((room - x - INDENT) / CELL))];
    const hasRow = (it) => it.kind !== "miss" || it.blocks.size > 0;
    const leaves = block.filter((it) => !hasRow(it));
    y += ROW;
    if (leaves.length > 0) edge(stem, x + INDENT, false);
    leaves.forEach((leaf, at) => {
      place(leaf, x + INDENT + (at % columns) * CELL);
      y += at === leaves.length - 1 ? ROW : at % columns === columns - 1 ? CELL : 0;
    });
    pending.push(...block.filter(hasRow).reverse().map((state) => ({ state, from: stem, x: x + INDENT })));
  }
  make(tree, { width, height: y }, [edges, marks, shape("rect", { id: "cursor", width: 18, height: 18, rx: 4 })]);
}

let current;
function show(state, scrolls) {
  if (!state) return;
  if (current) byId(`s${current.index}`).removeAttribute("aria-selected");
  current = state;
  byId(`s${state.index}`).setAttribute("aria-selected", true);
  tree.setAttribute("aria-activedescendant", `s${state.index}`);
  make(byId("cursor"), { x: state.x - 3, y: state.y - 3 }, []);
  if (scrolls) byId("cursor").scrollIntoView({ block: "nearest", inline: "nearest" });
  const by = state.merged.length > 0 ? `joins ${state.merged.map((it) => states[it].id).join(" and ")}` : state.worker && `by ${state.worker}`;
  const call = calls[state.call];
  byId("state").replaceChildren();
  fill(byId("state"), [
    tag("h3", {}, state.label),
    tag("p", {}, [`state ${state.id}`, state.node, by, `at ${state.seconds.toFixed(1)} s`].filter(Boolean).join(" · ")),
    part("h3", "Diff from its parent", diff(state.diff)),
    part("h3", "Tests", state.result && code(state.result), reds(state.red)),
    state.parent !== null && part("h3", "Judge and findings", tag("p", {}, state.verdict || "It was not put before the judge."), findings(state.findings)),
    part("h3", "The worker's request", call ? request(call) : state.worker === "templates" && tag("p", {}, "None: templates read the code, and are sent no text.")),
  ]);
}

/** The nearest state of the row above or below. */
function across(step) {
  const others = step > 0 ? order.slice(current.position) : order.slice(0, current.position).reverse();
  const y = others.find((it) => it.y !== current.y)?.y;
  return others.filter((it) => it.y === y).sort((a, b) => Math.abs(a.x - current.x) - Math.abs(b.x - current.x))[0];
}
const KEYS = {
  arrowright: () => order[current.position + 1],
  arrowleft: () => order[current.position - 1],
  arrowdown: () => across(1),
  arrowup: () => across(-1),
  home: () => order[0],
  end: () => order.at(-1),
  p: () => states[current.parent],
  n: () => [...order.slice(current.position + 1), ...order].find((it) => it.kind !== "miss"),
};
tree.addEventListener("keydown", (event) => {
  const move = current && !event.ctrlKey && !event.metaKey && !event.altKey && KEYS[event.key.toLowerCase()];
  if (!move) return;
  event.preventDefault();
  show(move(), true);
});
tree.addEventListener("click", ({ offsetX, offsetY }) => show(order.find((it) => Math.abs(it.x + 6 - offsetX) <= 8 && Math.abs(it.y + 6 - offsetY) <= 8)));
byId("theme").addEventListener("click", () => {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
});

// The rest of the page.

function callEntry(call) {
  const facts = [call.task, call.node, call.worker, call.cached ? "recorded earlier" : call.tokens > 0 && count(call.tokens, "token"), call.fault && "failed"];
  const entry = tag("details", {}, tag("summary", {}, `${call.seconds.toFixed(1)} s · ${facts.filter(Boolean).join(" · ")}`));
  entry.addEventListener("toggle", () => fill(entry, request(call)), { once: true });
  return entry;
}
function spending(worker) {
  const own = calls.filter((it) => it.worker === worker && !it.cached);
  const sum = (key) => own.reduce((sum, it) => sum + it[key], 0);
  return [worker, own.length, sum("tokens"), dollars(own.some((it) => it.cost === null) ? null : sum("cost"))];
}

const { stats } = run;
document.title = plain(`${project}: run ${run.run}`);
fill(byId("title"), [tag("span", { class: run.status }, run.status.replaceAll("-", " ")), ` · ${document.title}`]);
const effort = [count(stats.candidates, "candidate"), count(stats.worker_calls, "worker call"), count(stats.tokens, "token"), dollars(stats.cost)];
fill(byId("facts"), [[run.command.join(" "), `${stats.seconds.toFixed(1)} s`, ...effort, run.stop && `stopped: ${run.stop}`].filter(Boolean).join(" · ")]);
const unjudged = run.checked.length === 0 && tag("p", {}, "No patch was accepted, so nothing is established.");
fill(byId("result"), [
  run.error && part("h2", "Error", list([run.error.message, run.error.cause, run.error.hint].filter(Boolean))),
  run.heal && part("h2", run.heal.title, list(run.heal.evidence)),
  part("h2", "Checkpoints", table(["checkpoint", "status", "tests", "why"], run.checkpoints.map((it) => [it.title, it.status, it.tests.length, it.why]))),
  part("h2", "The patch", diff(run.patch, evidence.coverage)),
  part("h2", "Findings", findings(run.findings)),
  part("h2", "Still red", reds(run.remaining)),
  tag("div", { class: "pair" }, part("h2", "Behaviour", list(evidence.behaviour)), part("h2", "Tested", list(evidence.testing))),
  tag("div", { class: "pair" }, part("h2", "Checked", list(run.checked), unjudged), part("h2", "Not checked", list(run.unchecked), !unjudged && tag("p", {}, "A patch is only as right as the tests."))),
]);
fill(byId("rest"), [
  part("h2", "Suspects", table(["place", "score", "why", "candidates", "calls"], run.looked.map((it) => [`${it.path}:${it.symbol}`, it.score.toFixed(2), it.why, it.candidates, it.worker_calls]))),
  part("h2", "Time and cost", tag("div", { class: "pair" },
    tag("div", {}, table(["work", "seconds"], story.phases.filter((it) => it[1] >= 0.05).map(([name, seconds]) => [name, seconds.toFixed(1)]))),
    tag("div", {}, table(["worker", "paid calls", "tokens", "cost"], run.workers.map(spending))))),
  part("h2", "Worker calls", calls.map(callEntry)),
  part("h2", "Decisions", list(run.decisions.map((it) => `${it.by} ${it.approved ? "approved" : "rejected"} the ${it.about}${it.reason && `: ${it.reason}`}`))),
  part("h2", "Notes", list(run.notes)),
]);
fill(byId("legend"), Object.entries(KINDS).map(([kind, name]) => [shape("svg", { width: 14, height: 14, "aria-hidden": true }, mark(kind, 1, 1)), name]));
draw();
if (states.length === 0) fill(byId("state"), ["The run ended before it had tested any state."]);
show(states.findLast((it) => it.chosen) ?? order[0]);
byId("scroller").scrollTop = (current?.y ?? 0) - byId("scroller").clientHeight / 2;
