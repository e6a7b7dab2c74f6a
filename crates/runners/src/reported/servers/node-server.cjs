// Takes the place of `node --test`, and starts one process for each file as that does. The package manager and the runner
// then need no start of their own.
const { spawn, spawnSync } = require("node:child_process");
const { join } = require("node:path");

const own = ` --require=${JSON.stringify(__filename)}`;

if (require.main === module) {
  const options = JSON.parse(process.argv[2]);
  let child;
  require("./server.cjs").serve({
    slack: () => 100,
    forget() {},
    run(file) {
      const reporter = `--test-reporter=${join(__dirname, "reporter.mjs")}`;
      child = spawn(process.execPath, [...options, reporter, file], { stdio: "ignore" });
      // The reporter sends the results itself.
      return new Promise((resolve) => child.on("exit", () => resolve([])));
    },
    stop: () => child.kill("SIGKILL"),
  });
} else if (process.execArgv.includes("--test")) {
  const options = process.execArgv.filter((word) => !/^--(experimental-)?test(-coverage|-concurrency|$)/.test(word));
  const env = { ...process.env, NODE_OPTIONS: ` ${process.env.NODE_OPTIONS}`.replace(own, "") };
  spawnSync(process.execPath, [__filename, JSON.stringify(options)], { stdio: "inherit", env });
  process.exit(1);
}
