// A reporter for `node --test` that sends switchback one line of JSON for each test.
import { openSync, writeSync } from "node:fs";

export default async function* report(events) {
  const channel = openSync(new URL("channel", import.meta.url), "w");
  const titles = [];
  const printed = new Map();
  for await (const { type, data } of events) {
    if (type === "test:start") {
      titles.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:stderr") {
      printed.set(data.file, ((printed.get(data.file) ?? "") + data.message).slice(-4000));
    } else if (type === "test:pass" || type === "test:fail") {
      const { error, duration_ms, type: kind } = data.details;
      const cause = error?.cause ?? error;
      // A file that does not load, or has no test, is reported as a test with the file's name.
      const whole = data.nesting === 0 && Boolean(data.file?.endsWith(data.name)) && /\.[cm]?[jt]sx?$/.test(data.name);
      const said = whole ? [...printed].filter(([file]) => data.file.endsWith(file)).map(([, text]) => text) : [];
      const derived = error?.failureType === "subtestsFailed";
      if (kind === "suite" && (derived || !error)) continue;
      const line = JSON.stringify({
        file: data.file ?? "",
        line: data.line ?? 0,
        titles: whole ? [] : [...titles.slice(0, data.nesting), data.name],
        group: whole || kind === "suite",
        status: data.skip || data.todo ? "skipped" : error ? "failed" : "passed",
        message: (said.join("") + String(cause?.stack ?? cause ?? "")).slice(0, 8000),
        duration: duration_ms,
      });
      let rest = Buffer.from(line + "\n");
      while (rest.length) rest = rest.subarray(writeSync(channel, rest));
    }
  }
}
