// What the servers for Vitest, Jest and `node --test` share. `servers.rs` has the protocol.
const { openSync, readFileSync, writeSync } = require("node:fs");
const { join } = require("node:path");
const { createInterface } = require("node:readline");

const channel = openSync(join(__dirname, "channel"), "w");
// No test has this name, so a run with it only loads the file.
const NO_TEST = "^switchback loads this file$";

function send(line) {
  let rest = Buffer.from(line + "\n");
  while (rest.length) rest = rest.subarray(writeSync(channel, rest));
}

function refuse() {
  send("unfit");
  process.exit(1);
}

// Sends one test's result, as `reporter.mjs` does.
function report(test) {
  const message = (test.message ?? "").slice(0, 8000);
  send(JSON.stringify({ line: 0, titles: [], group: false, duration: 0, ...test, message }));
}

// A regular expression that matches `text`.
function literal(text) {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
}

function readOrders() {
  const rows = readFileSync(join(__dirname, "orders"), "utf8").split("\n").map((line) => line.split("\t"));
  const all = (key) => rows.filter((row) => row[0] === key);
  const root = all("root")[0][1];
  const names = new Map();
  for (const [, file, name] of all("test")) {
    const pattern = literal(name.replaceAll("::", " "));
    names.set(join(root, file), [...(names.get(join(root, file)) ?? []), pattern]);
  }
  return {
    isolate: all("isolate").length > 0,
    bail: all("bail").length > 0,
    changed: all("changed").map(([, path]) => join(root, path)),
    files: [...names].map(([file, patterns]) => [file, `^\\s*(?:${patterns.join("|")})$`]),
  };
}

// `runner.forget(paths)` drops what is cached of these files, and may return false if it cannot. `runner.run(file, pattern,
// orders)` gives the results of a file's tests, and `runner.stop()` cuts that short.
async function serve(runner) {
  const folder = process.cwd();
  const times = new Map();
  let changed = [];
  let isStopped = false;

  const timed = async (file, pattern, orders) => {
    const began = performance.now();
    const results = await runner.run(file, pattern, orders);
    const inTests = results.reduce((sum, test) => sum + (test.duration ?? 0), 0);
    if (!isStopped) times.set(file, Math.max(0, Math.ceil(performance.now() - began - inTests)));
    return results;
  };
  const answer = async () => {
    // The folder that the server is in belongs to an earlier view.
    process.chdir(folder);
    const orders = readOrders();
    const isFit = runner.forget([...new Set([...changed, ...orders.changed])]) !== false;
    changed = orders.changed;
    if (!isFit) return "unfit";
    for (const [file, pattern] of orders.files) {
      if (isStopped) break;
      // The first load of a file transforms all that it imports.
      send(`begin ${times.has(file) ? times.get(file) + runner.slack(orders) : 5000}`);
      const results = await timed(file, pattern, orders);
      results.forEach(report);
      if (orders.bail && results.some((test) => test.status === "failed")) break;
    }
    return "done";
  };

  const first = readOrders();
  if (runner.transforms && !first.isolate) await timed(first.files[0][0], NO_TEST, first).catch(refuse);
  send("ready");
  const input = createInterface({ input: process.stdin });
  input.on("close", () => process.exit(0));
  input.on("line", (line) => {
    isStopped = line === "stop";
    if (isStopped) runner.stop();
    else answer().then(send, refuse);
  });
  return new Promise(() => {});
}

module.exports = { literal, refuse, serve };
