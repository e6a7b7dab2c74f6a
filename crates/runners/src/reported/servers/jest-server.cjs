// A runner that takes Jest over once it has found its tests. Each run of a file has a new realm. It needs version 28.
const { readFileSync, realpathSync, utimesSync } = require("node:fs");
const { createRequire } = require("node:module");
const vm = require("node:vm");
const { literal, refuse, serve } = require("./server.cjs");

const core = createRequire(realpathSync(process.argv[1])).resolve("@jest/core");
const Runner = createRequire(core)("jest-runner").default;

// Jest compiles each module again for each realm, its own too. A script keeps its bytecode, and runs in any realm.
function keepCompiledModules() {
  const compile = vm.compileFunction;
  const compiled = new Map();
  vm.compileFunction = (code, parameters, options) => {
    if (!options?.parsingContext) return compile(code, parameters, options);
    const source = `(function (${parameters}) {\n${code}\n})`;
    let module = compiled.get(options.filename);
    if (module?.source !== source) {
      module = { source };
      const importModuleDynamically = (...request) => module.options.importModuleDynamically(...request);
      try {
        module.script = new vm.Script(source, { filename: options.filename, lineOffset: -1, importModuleDynamically });
      } catch {
        return compile(code, parameters, options);
      }
      compiled.set(options.filename, module);
    }
    module.options = options;
    return module.script.runInContext(options.parsingContext);
  };
}

// Babel takes longer over a large file than its tests do. Without settings, all that it does is hoist calls of `jest`.
function needsNoBabel(path, { rootDir, transform }) {
  const [[, transformer, options] = []] = transform;
  const isDefault = transform.length === 1 && /\/babel-jest\//.test(transformer) && !Object.keys(options ?? {}).length;
  if (!isDefault || readFileSync(path, "latin1").includes("jest")) return false;
  const settings = createRequire(transformer)("@babel/core").loadPartialConfig({ cwd: rootDir, filename: path });
  return settings?.hasFilesystemConfig() === false;
}

// The test, with settings by which Jest loads those of `paths` as they are that need no transform.
function withoutBabel(test, paths) {
  const { config } = test.context;
  const plain = paths.filter((path) => needsNoBabel(path, config)).map((path) => `^${literal(path)}$`);
  const transformIgnorePatterns = [...config.transformIgnorePatterns, ...plain];
  return plain.length ? { ...test, context: { ...test.context, config: { ...config, transformIgnorePatterns } } } : test;
}

function resultsOf(file, result) {
  return result.testResults.map((test) => ({
    file,
    line: test.location?.line ?? 0,
    titles: [...test.ancestorTitles, test.title].filter(Boolean),
    status: test.status,
    message: test.failureMessages.join("\n"),
    duration: test.duration ?? 0,
  }));
}

module.exports = class Server extends Runner {
  async runTests(tests, watcher) {
    const settings = this._globalConfig;
    const hasSetUp = settings.globalSetup || tests.some((test) => test.context.config.globalSetup);
    if (hasSetUp || Runner.prototype.runTests.length !== 3) refuse();
    keepCompiledModules();
    let seconds = Math.ceil(Date.now() / 1000);
    await serve({
      transforms: true,
      slack: () => 200,
      // Jest keeps a transformed module for as long as its file has the same time.
      forget(paths) {
        seconds += 1;
        for (const path of paths) utimesSync(path, seconds, seconds);
      },
      run: async (file, testNamePattern, { changed, isolate }) => {
        const own = tests.filter((test) => test.path === file).map((test) => withoutBabel(test, isolate ? [] : changed));
        const runner = new Runner({ ...settings, testNamePattern, silent: true, noStackTrace: true }, this._context);
        let results = [];
        runner.on("test-file-success", ([, result]) => (results = resultsOf(file, result)));
        runner.on("test-file-failure", ([, error]) => {
          results = [{ file, group: true, status: "failed", message: String(error?.stack ?? error) }];
        });
        // A file that several projects run has several results for each test.
        await runner.runTests(own.length === 1 ? own : [], watcher, { serial: true });
        return results;
      },
      stop: () => process.exit(1),
    });
  }
};
