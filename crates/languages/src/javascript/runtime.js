// Records what probed code does during tests or, as a driver, calls its functions on request. It must never change what
// a test does. This is the body of a function, so that no transpiler sees it; `load` is `require`, if the file has one.
'use strict';
const host = globalThis.process;
const builtin = (name) => (host.getBuiltinModule ? host.getBuiltinModule(name) : load(name));
const { appendFileSync, closeSync, openSync, readSync, writeSync } = builtin('fs');
const { Buffer } = builtin('buffer');
const { types } = builtin('util');

const MOST_TOKENS = 4000;
const MOST_STEPS = 2000000;
const RECORDS = (host.env.TMPDIR || '/tmp') + '/$notes';
// Thrown when the input cannot be built or only pretends to be what the call needs, when the call takes too long, and
// when a value does not fit in MOST_TOKENS.
const [UNFIT, STUCK, TOO_LARGE] = [Symbol('unfit'), Symbol('stuck'), Symbol('too large')];

const targets = new Map();
const privateFields = new Map();
const standIns = new WeakMap();
const lastTest = [];
const counts = [];
// The sites that the driver's current call has run. It is null during tests.
let sites = null;
let steps = 0;
let isRecording = false;
let verdict = null;

const hexed = (text) => Buffer.from(text).toString('hex');
const unhexed = (digits) => Buffer.from(digits, 'hex').toString();

function record(kind, number, value) {
  try {
    appendFileSync(RECORDS, `${host.pid} ${kind} ${number} ${value}\n`);
  } catch {}
}

// The code under test may catch what is thrown, so the verdict is also kept.
function giveUp(why) {
  verdict = why;
  throw why;
}

let fixedTestFile;
function testFile() {
  if (globalThis.__vitest_worker__) return globalThis.__vitest_worker__.filepath;
  const ofNode = host.env.NODE_TEST_CONTEXT ? host.argv[1] : '';
  return (fixedTestFile ??= globalThis.expect?.getState?.().testPath ?? ofNode);
}

function hit(site) {
  if (sites) {
    sites.add(site);
    if (++steps > MOST_STEPS) giveUp(STUCK);
  } else if (!isRecording && lastTest[site] !== testFile()) {
    record('ran', site, (lastTest[site] = testFile()));
  }
  return true;
}

// Records the first calls, and then ever fewer. `count` is the number of parameters before any rest parameter.
function enter(number, count, hasRest, receiver, given) {
  if (sites || isRecording) return;
  const calls = (counts[number] ??= { all: 0, next: 0 });
  if (++calls.all < calls.next) return;
  calls.next = calls.all < 150 ? 0 : calls.all * 1.03;
  isRecording = true;
  try {
    const input = [...receiver, ...Array.from({ length: count }, (_, index) => given[index])];
    record('call', number, encode(hasRest ? [...input, Array.from(given).slice(count)] : input, true));
  } catch {
  } finally {
    isRecording = false;
  }
}

// The tokens of a list of values. If there are too many, what lies deep in them is left out.
function encode(values, forReplay) {
  for (const deepest of [40, 5, 3]) {
    const encoder = { tokens: [], seen: new Map(), deepest, forReplay };
    try {
      for (const value of values) add(encoder, value, 1);
      return `[tuple:0: ${encoder.tokens.join(' ')} ]`;
    } catch (error) {
      if (error !== TOO_LARGE) throw error;
    }
  }
  throw TOO_LARGE;
}

function add(encoder, value, depth) {
  const { tokens, seen } = encoder;
  if (tokens.length > MOST_TOKENS) throw TOO_LARGE;
  const token = scalar(value, encoder.forReplay) ?? (seen.has(value) ? `^${seen.get(value)}` : null);
  const group = token === null && depth < encoder.deepest ? parts(value) : null;
  if (!group) return tokens.push(token ?? '?');
  const [kind, label, items] = group;
  seen.set(value, seen.size + 1);
  tokens.push(`[${kind}:${seen.size}:${hexed(label)}`);
  for (const item of items) add(encoder, item, depth + 1);
  tokens.push(']');
  // Two outcomes may share their parts differently and still be the same, so only a cycle is kept.
  if (!encoder.forReplay) seen.delete(value);
}

function scalar(value, forReplay) {
  const atom = (text, code = text) => `x${hexed(text)}:${hexed(code)}`;
  if (value === undefined || value === null) return value === null ? 'n' : '_';
  switch (typeof value) {
    case 'boolean':
      return value ? 't' : 'f';
    case 'number':
      return Number.isSafeInteger(value) ? `i${value}` : `d${value}`;
    case 'string':
      return value.length > 100000 ? '?' : `s${hexed(value)}`;
    case 'bigint':
      return atom(`${value}n`);
    case 'symbol':
      return '?';
  }
  if (standIns.has(value)) return null;
  if (types.isProxy(value)) return '?';
  if (types.isDate(value)) return atom(isNaN(value) ? 'new Date(NaN)' : `new Date("${value.toISOString()}")`);
  if (types.isRegExp(value)) return atom(String(value), `(${value})`);
  if (types.isUint8Array(value)) return `b${Buffer.from(value).toString('hex')}`;
  if (typeof value !== 'function') return null;
  // A function is rebuilt from its source, without what it has captured.
  const source = Function.prototype.toString.call(value);
  const isCopied = forReplay && source.length < 2000 && !/\[native code]|^class\b|_sb\(\)/.test(source);
  return isCopied ? atom(source.replace(/\s+/g, ' '), `(${source})`) : '?';
}

function parts(value) {
  if (standIns.has(value)) return standIns.get(value)();
  if (Array.isArray(value) && value.constructor?.name === 'Array') return ['list', '', value];
  if (types.isSet(value)) return ['set', '', value];
  if (types.isMap(value)) return ['map', 'Map', [...value].flat()];
  if (types.isNativeError(value)) return ['new', value.name, [value.message]];
  const prototype = Object.getPrototypeOf(value);
  const isPlain = prototype === null || Object.getPrototypeOf(prototype) === null;
  if (!isPlain && Object.prototype.toString.call(value) !== '[object Object]') return null;
  // Reading a getter could have effects.
  const own = Object.entries(Object.getOwnPropertyDescriptors(value)).filter(([, field]) => 'value' in field);
  const fields = own.flatMap(([name, field]) => [name, field.value]);
  if (isPlain) return ['map', '', fields];
  for (const { has, read } of privateFields.values()) {
    if (has(value)) fields.push(...Object.entries(read(value)).flat());
  }
  return ['object', prototype.constructor?.name ?? '', fields];
}

// An object that ends the call as unfit when it is asked for a member that it lacks.
function partial(known) {
  const get = (object, name) => (name in object || typeof name === 'symbol' || name === 'then' ? object[name] : giveUp(UNFIT));
  return new Proxy(known, { get, apply: () => giveUp(UNFIT) });
}

// `evaluate` gives the value of an expression in the probed file.
function decode(text, evaluate) {
  const tokens = text.split(' ').reverse();
  const seen = new Map();
  function* items() {
    while (tokens.at(-1) !== ']') yield next();
    tokens.pop();
  }
  function* entries() {
    const all = items();
    for (const key of all) yield [key, all.next().value];
  }
  function next() {
    const token = tokens.pop();
    const rest = token.slice(1);
    const readers = {
      _: () => undefined,
      n: () => null,
      t: () => true,
      f: () => false,
      i: () => Number(rest),
      d: () => Number(rest.replace('inf', 'Infinity')),
      s: () => unhexed(rest),
      b: () => Buffer.from(rest, 'hex'),
      x: () => evaluate(unhexed(rest.split(':')[1])),
      '?': () => partial(() => {}),
      '^': () => seen.get(rest) ?? giveUp(UNFIT),
      '[': () => group(...rest.split(':')),
    };
    return readers[token[0]]();
  }
  function group(kind, number, digits) {
    const label = unhexed(digits);
    if (kind === 'new') return new (evaluate(label))(...items());
    if (kind === 'after') return after(label, ...items());
    if (kind === 'callback') return callback([...items()][0]);
    if (kind === 'stub') return stub(Object.fromEntries(entries()));
    const empty = { list: () => [], tuple: () => [], set: () => new Set(), map: () => (label ? new Map() : {}) };
    const made = kind === 'object' ? instance(label, evaluate) : empty[kind]();
    seen.set(number, made);
    if (kind !== 'map' && kind !== 'object') for (const item of items()) kind === 'set' ? made.add(item) : made.push(item);
    else for (const [key, value] of entries()) kind === 'map' && label ? made.set(key, value) : restore(made, key, value);
    return made;
  }
  return next();
}

function after(method, receiver, ...given) {
  sites = new Set();
  receiver[method](...given)?.catch?.(() => {});
  // What changed code does here must not be laid to the function that is called next.
  return sites.size ? giveUp(UNFIT) : receiver;
}

function callback(result) {
  const calls = [];
  const made = (...given) => (calls.push(given), result);
  standIns.set(made, () => ['callback', '', [result, ...calls]]);
  return made;
}

function stub(members) {
  const made = partial(members);
  standIns.set(made, () => ['stub', '', Object.entries(members).flat()]);
  return made;
}

function instance(name, evaluate) {
  const exported = Object.values(load?.cache ?? {}).flatMap(({ exports }) => [exports, exports?.[name]]);
  const registered = Math.switchbackTypes?.[name];
  const visible = /^[\w$]+$/.test(name) && evaluate(`typeof ${name} === 'function' && ${name}`);
  const type = visible || registered || exported.find((candidate) => typeof candidate === 'function' && candidate.name === name);
  if (!type) return Object.create(partial({ constructor: { name } }));
  // Only a constructor can give an object its private fields.
  const hasPrivate = [...privateFields.keys()].some((owner) => owner === type || type.prototype instanceof owner);
  return hasPrivate ? new type() : Object.create(type.prototype);
}

function restore(made, key, value) {
  const owner = [...privateFields.values()].find(({ has, write }) => has(made) && key in write);
  if (owner) owner.write[key](made, value);
  else Object.defineProperty(made, key, { value, writable: true, enumerable: true, configurable: true });
}

// The engine's own errors are made without these constructors, which tells them from the deliberate ones.
const deliberate = new WeakSet();
const ENGINE_ERRORS = ['TypeError', 'RangeError', 'ReferenceError', 'SyntaxError', 'URIError'];
function watchErrors() {
  for (const name of ENGINE_ERRORS) {
    const remember = (error) => (deliberate.add(error), error);
    globalThis[name] = new Proxy(globalThis[name], {
      construct: (...how) => remember(Reflect.construct(...how)),
      apply: (...how) => remember(Reflect.apply(...how)),
    });
  }
}

// Waits for a promise without letting the event loop turn, since the test runner would then go on.
async function settled(promise) {
  let end;
  promise.then(
    (value) => (end = { value }),
    (error) => (end = { error }),
  );
  for (let turn = 0; turn < 1000 && !end; turn++) await null;
  if (!end) giveUp(UNFIT);
  if ('error' in end) throw end.error;
  return end.value;
}

async function answer(request) {
  const [number] = request.split(' ', 1);
  const { find, hasReceiver, hasRest, evaluate } = targets.get(Number(number)) ?? {};
  const printed = [];
  let input, status, result;
  [sites, steps, verdict] = [new Set(), 0, null];
  globalThis.console.log = (...words) => printed.push(builtin('util').format(...words) + '\n');
  try {
    input = decode(request.slice(number.length + 1), evaluate);
  } catch {
    return 'unfit';
  }
  sites = new Set();
  try {
    const given = hasRest ? [...input.slice(0, -1), ...(input.at(-1) ?? [])] : [...input];
    const receiver = hasReceiver ? given.shift() : undefined;
    while (given.length && given.at(-1) === undefined) given.pop();
    result = find().apply(receiver, given);
    if (types.isPromise(result)) result = await settled(result);
    if (types.isGeneratorObject(result)) {
      const lazy = result;
      result = [];
      for (const item of lazy) if (result.push(item) >= 200) break;
    }
    status = 'returned';
  } catch (error) {
    result = String(error?.name ?? typeof error);
    status = ENGINE_ERRORS.includes(result) && !deliberate.has(error) ? 'failed' : 'rejected';
  }
  try {
    if (verdict) throw verdict;
    return `${status} ${[...sites]} ${encode([result, input, printed.join('')], false)}`;
  } catch {
    return verdict === STUCK ? 'stuck' : 'unfit';
  }
}

// Answers requests until switchback closes the pipe.
async function serve() {
  const folder = host.env.SWITCHBACK_DRIVER;
  const replies = openSync(`${folder}/replies`, 'w');
  const requests = openSync(`${folder}/requests`, 'r');
  const buffer = Buffer.alloc(1 << 16);
  watchErrors();
  for (const name of ['warn', 'error', 'info', 'debug']) globalThis.console[name] = () => {};
  host.exit = host.kill = () => giveUp(UNFIT);
  writeSync(replies, targets.size ? 'ready\n' : 'unfit the tests do not load it\n');
  for (;;) {
    let request = '';
    while (!request.endsWith('\n')) {
      const size = readSync(requests, buffer);
      if (!size) return [replies, requests].forEach((pipe) => closeSync(pipe));
      request += buffer.toString('latin1', 0, size);
    }
    appendFileSync(replies, (await answer(request.trim())) + '\n');
  }
}

function define(evaluate, functions) {
  for (const [number, find, hasReceiver, hasRest] of functions) {
    targets.set(number, { find, hasReceiver, hasRest, evaluate });
  }
}

const expose = (owner, has, read, write) => privateFields.set(owner, { has, read, write });

return { hit, enter, define, expose, serve };
