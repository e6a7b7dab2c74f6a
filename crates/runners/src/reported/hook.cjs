// Loaded into each Node process under a script that hides its runner. Where one is Jest, Vitest or Mocha, it asks for a report.
const { report, options, files } = JSON.parse(process.env.SWITCHBACK_HOOK || "{}");
const tool = /(?:^|\/)_?(jest|vitest|mocha)(?:\.[cm]?js)?$/.exec(process.argv[1] || "");
if (report && /(?:^|\/)turbo$/.test(process.argv[1] || "")) {
  // Turborepo would keep this file's variables from its tasks, and stop them all at the first that fails.
  const end = process.argv.includes("--") ? process.argv.indexOf("--") : process.argv.length;
  const isNew = (option) => !process.argv.some((word) => word.startsWith(option.split("=")[0]));
  process.argv.splice(end, 0, ...["--env-mode=loose", "--continue"].filter(isNew));
} else if (report && tool) {
  // A test may start a runner of its own.
  delete process.env.SWITCHBACK_HOOK;
  if (tool[1] === "mocha") {
    process.env.SWITCHBACK_MOCHA_FILES = JSON.stringify(files);
    process.argv.push("--reporter", require("node:path").join(__dirname, "mocha.cjs"), "--no-bail");
  } else {
    // The script may run the tool several times, of which one has these files.
    const narrowed = files.length ? [...files, "--passWithNoTests"] : [];
    const added = [...options[tool[1]], `--outputFile=${report}.${process.pid}`, ...narrowed];
    process.argv.push(...added.filter((word) => !process.argv.includes(word)));
  }
}
