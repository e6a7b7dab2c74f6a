// Loaded into each Node process under a script that hides its runner. Where one is Jest, Vitest or Mocha, it asks for a report.
const { report, options, files } = JSON.parse(process.env.SWITCHBACK_HOOK || "{}");
const tool = /(?:^|\/)_?(jest|vitest|mocha)(?:\.[cm]?js)?$/.exec(process.argv[1] || "");
if (report && tool) {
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
