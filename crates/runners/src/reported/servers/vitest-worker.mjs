// Vitest's worker thread, which also says after each file whether the tests have left state that the next would see.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { parentPort, workerData } from "node:worker_threads";

const { cache } = createRequire(import.meta.url);
const SHARED = [globalThis, process.env, Object.prototype, Array.prototype, String.prototype, Math, JSON, Date];

function sharedState() {
  const properties = SHARED.flatMap((owner) => Object.entries(Object.getOwnPropertyDescriptors(owner)));
  const ofTests = properties.filter(([name]) => !/^(__vitest|VITEST_)/.test(name));
  return ofTests.flatMap(([name, property]) => [name, property.value]);
}

let first;
const post = parentPort.postMessage.bind(parentPort);
parentPort.postMessage = (message) => {
  if (message?.type !== "testfileFinished") return post(message);
  for (const path of Object.keys(cache)) {
    if (!path.includes("/node_modules/")) delete cache[path];
  }
  const now = sharedState();
  const hasLeftState = now.length !== (first ?? now).length || now.some((item, at) => !Object.is(item, (first ?? now)[at]));
  first ??= now;
  return post({ ...message, hasLeftState });
};

await import(pathToFileURL(workerData));
