// A reporter that takes Vitest over once it has read its settings. It needs version 4.
import { EventEmitter } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Worker } from "node:worker_threads";

const HELPERS = process.env.SWITCHBACK_SERVER;
const { refuse, serve } = createRequire(join(HELPERS, "channel"))("./server.cjs");

// The worker thread that is kept between runs, and the files that it has to read again.
let kept = null;
let stale = [];

function discard() {
  kept?.terminate();
  kept = null;
}

// What Vitest takes for a new worker. It hides from the kept thread that it has been stopped and started.
class KeptWorker extends EventEmitter {
  name = "threads";

  constructor(options) {
    super();
    this.options = options;
  }

  async start() {
    const { distPath, env, execArgv, project } = this.options;
    if (kept?.project !== project) discard();
    this.isNew = !kept;
    const workerData = join(distPath, "workers/threads.js");
    kept ??= Object.assign(new Worker(join(HELPERS, "vitest-worker.mjs"), { env, execArgv, workerData }), { project });
    this.thread = kept;
    this.listeners = ["message", "error", "exit"].map((event) => [event, (data) => this.hear(event, data)]);
    for (const [event, listener] of this.listeners) this.thread.on(event, listener);
  }

  hear(event, data) {
    this.isSpent ||= event !== "message" || data?.hasLeftState;
    if (event !== "error" || this.listenerCount(event)) this.emit(event, data);
  }

  send(message) {
    const answer = (type) => queueMicrotask(() => this.emit("message", { type, __vitest_worker_response__: true }));
    const type = message?.__vitest_worker_request__ && message.type;
    if (type === "start") this.config = { ...message.context.config, isolate: true };
    if (type === "stop" || (type === "start" && !this.isNew)) return answer(type === "stop" ? "stopped" : "started");
    if (type === "run") message.context = { ...message.context, config: this.config, invalidates: stale.splice(0) };
    this.thread.postMessage(message);
  }

  async stop() {
    for (const [event, listener] of this.listeners) this.thread.off(event, listener);
    // A browser's document is not made anew with the modules.
    if (this.thread === kept && (this.isSpent || this.options.environment.name !== "node")) discard();
  }

  deserialize(data) {
    return data;
  }
}

function resultsOf(module) {
  const words = (errors) => errors.map((error) => error.stack ?? error.message).join("\n");
  const results = [];
  const walk = (task, titles) => {
    for (const child of task.tasks) {
      const own = [...titles, child.name].filter(Boolean);
      const status = { pass: "passed", fail: "failed" }[child.result?.state] ?? "skipped";
      const message = words(child.result?.errors ?? []);
      const test = { file: module.filepath, line: child.location?.line ?? 0, titles: own, status, message };
      if (child.tasks) walk(child, own);
      else results.push({ ...test, duration: child.result?.duration ?? 0 });
    }
  };
  walk(module, []);
  const errors = module.result?.errors ?? [];
  if (errors.length) results.push({ file: module.filepath, group: true, status: "failed", message: words(errors) });
  return results;
}

export default class Server {
  async onInit(vitest) {
    const isPlain = ({ config }) => !config.browser?.enabled && !config.typecheck?.enabled && !config.globalSetup?.length;
    if (!vitest.projects.every((project) => project._fetcher) || ![vitest, ...vitest.projects].every(isPlain)) refuse();
    const specifications = await vitest.globTestSpecifications();
    const settings = vitest.projects.flatMap((project) => project.vite.config.configFileDependencies);
    for (const project of vitest.projects) {
      project.config.poolRunner ??= { name: "switchback", createPoolWorker: (options) => new KeptWorker(options) };
      // Transformed code would be handed over in temporary files, which the next view lacks.
      const fetch = project._fetcher;
      project._fetcher = (url, importer, environment, _inFile, ...rest) => fetch(url, importer, environment, false, ...rest);
    }

    // Only a module that Vite transforms is evaluated again in a kept worker.
    const transformed = new Set();
    const isTransformed = (path) => {
      const environments = vitest.projects.flatMap((project) => Object.values(project.vite.environments ?? {}));
      const modules = environments.flatMap(({ moduleGraph }) => [...(moduleGraph.getModulesByFile(path) ?? [])]);
      if (modules.some((module) => module.transformResult)) transformed.add(path);
      return transformed.has(path);
    };
    const keeps = (orders) => !orders.isolate && orders.changed.every(isTransformed);

    const runOnce = async (usual, pattern, inKept) => {
      vitest.setGlobalTestNamePattern(new RegExp(pattern));
      const specification = inKept ? usual.project.createSpecification(usual.moduleId, undefined, "switchback") : usual;
      vitest.state.clearFiles(usual.project, [usual.moduleId]);
      await vitest.runTestSpecifications([specification]);
      return vitest.state.getFiles([usual.moduleId]).flatMap(resultsOf);
    };
    await serve({
      transforms: true,
      slack: (orders) => (kept && keeps(orders) ? 50 : 500),
      forget(paths) {
        paths.forEach(isTransformed);
        for (const path of paths) vitest.invalidateFile(path);
        stale = [...new Set([...stale, ...paths])];
        return !paths.some((path) => settings.includes(path));
      },
      async run(file, pattern, orders) {
        const own = specifications.filter((specification) => specification.moduleId === file);
        // A file that several projects run has several results for each test.
        if (own.length !== 1) return [];
        const results = await runOnce(own[0], pattern, keeps(orders));
        const needsProcess = results.some((test) => test.message.includes("not supported in workers"));
        return needsProcess ? runOnce(own[0], pattern, false) : results;
      },
      stop: discard,
    });
  }
}
