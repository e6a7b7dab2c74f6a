// A reporter for Mocha that sends switchback one line of JSON for each test, as `reporter.mjs` does for Node's runner.
const { openSync, writeSync } = require("node:fs");
const { join } = require("node:path");

module.exports = function Reporter(runner) {
  const channel = openSync(join(__dirname, "channel"), "w");
  // Mocha adds the files of its settings to those that are named, so the others are dropped here.
  const files = JSON.parse(process.env.SWITCHBACK_MOCHA_FILES || "[]");
  const isChosen = (test) => files.includes(test.file);
  if (runner.suite.suites.some(isChosen) || runner.suite.tests.some(isChosen)) {
    runner.suite.suites = runner.suite.suites.filter(isChosen);
    runner.suite.tests = runner.suite.tests.filter(isChosen);
  }
  const send = (test, status, error) => {
    // A hook that fails keeps the tests after it from running, and so stands for them.
    const group = test.type === "hook";
    const values = error?.showDiff ? `\nactual: ${show(error.actual)}\nexpected: ${show(error.expected)}` : "";
    const stack = String(error?.stack ?? "");
    const words = String(error?.message ?? error ?? "");
    const line = JSON.stringify({
      file: test.file ?? test.parent?.file ?? "",
      line: 0,
      titles: test.titlePath(),
      group,
      status,
      message: ((stack.includes(words) ? stack : `${words}\n${stack}`) + values).slice(0, 8000),
      duration: test.duration ?? 0,
    });
    let rest = Buffer.from(line + "\n");
    while (rest.length) rest = rest.subarray(writeSync(channel, rest));
  };
  runner.on("pass", (test) => send(test, "passed"));
  runner.on("pending", (test) => send(test, "skipped"));
  runner.on("fail", (test, error) => send(test, "failed", error));
};

function show(value) {
  return require("node:util").inspect(value, { depth: 4 }).slice(0, 1000);
}
