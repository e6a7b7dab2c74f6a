// Loaded into each Node process under a script that hides its runner. Where one is Jest or Vitest, it asks for a report.
const { report, options, files } = JSON.parse(process.env.SWITCHBACK_HOOK || "{}");
const tool = /(?:^|\/)(jest|vitest)(?:\.[cm]?js)?$/.exec(process.argv[1] || "");
if (report && tool) {
  // A test may start a runner of its own.
  delete process.env.SWITCHBACK_HOOK;
  // The script may run the tool several times, of which one has these files.
  const narrowed = files.length ? [...files, "--passWithNoTests"] : [];
  const added = [...options[tool[1]], `--outputFile=${report}.${process.pid}`, ...narrowed];
  process.argv.push(...added.filter((word) => !process.argv.includes(word)));
}
