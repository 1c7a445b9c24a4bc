// Requests and scripts choose most of the text here, so it only ever goes into textContent.
'use strict';

const FORMATS = ['xhprof.json', 'speedscope.json', 'pprof', 'collapsed'];
const ROW_PIXELS = 20;
const NARROWEST_SHARE = 0.001;

const byId = id => document.getElementById(id);
const fragment = () => new URLSearchParams(location.hash.slice(1));
const milliseconds = micros => `${(micros / 1000).toFixed(2)} ms`;
const listed = new Map();
let zoomed = null;

function add(parent, tag, properties) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function reportingErrors(action) {
  return (...values) => action(...values).catch(error => { byId('message').textContent = error.message; });
}

// Null if there is no such thing.
async function get(path) {
  const token = sessionStorage.getItem('token');
  const response = await fetch(`/__profiler/${path}`, { headers: token ? { Authorization: `Bearer ${token}` } : {} });
  byId('login').hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? 'That token is wrong.' : '');
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function newFrame(name, parent) {
  return { name, parent, depth: parent ? parent.depth + 1 : 0, own: 0, total: 0, callees: new Map() };
}

// The frames of all stacks. Each comes after its parent.
class Frames {
  all = [newFrame('main()', null)];
  root = this.all[0];

  callee(parent, name) {
    if (!parent.callees.has(name)) {
      this.all.push(newFrame(name, parent));
      parent.callees.set(name, this.all.at(-1));
    }
    return parent.callees.get(name);
  }

  sum() {
    for (const frame of this.all.reverse()) {
      frame.total += frame.own;
      if (frame.parent) frame.parent.total += frame.total;
    }
    return this.root;
  }
}

function fromCollapsed(text) {
  const frames = new Frames();
  for (const line of text.split('\n').filter(Boolean)) {
    const space = line.lastIndexOf(' ');
    const names = line.slice(0, space).split(';').slice(1);
    names.reduce((parent, name) => frames.callee(parent, name), frames.root).own += Number(line.slice(space));
  }
  return frames.sum();
}

function fromSpeedscope(file) {
  const frames = new Frames();
  file.profiles.forEach(({ events }, number) => {
    // The first profile begins and ends with main(). The others are coroutines.
    const open = [];
    let last = 0;
    for (const { type, frame, at } of events) {
      if (open.length) open.at(-1).own += (at - last) / 1000;
      last = at;
      if (type === 'C') open.pop();
      else if (!number && !open.length) open.push(frames.root);
      else open.push(frames.callee(open.at(-1) ?? frames.root, file.shared.frames[frame].name));
    }
  });
  return frames.sum();
}

async function loadFrames(id) {
  const collapsed = await get(`runs/${id}.collapsed`);
  if (collapsed) return fromCollapsed(await collapsed.text());
  const speedscope = await get(`runs/${id}.speedscope.json`);
  if (speedscope) return fromSpeedscope(await speedscope.json());
  throw new Error('This run has left memory, and has no speedscope or collapsed file.');
}

function colour(name) {
  const wanted = byId('search').value.toLowerCase();
  if (wanted && name.toLowerCase().includes(wanted)) return 'hsl(280 80% 78%)';
  const hash = [...name.split('::')[0]].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0);
  return `hsl(${10 + hash % 45} 85% ${62 + hash % 13}%)`;
}

function draw(top) {
  zoomed = top;
  const boxes = document.createDocumentFragment();
  let rows = 0;
  const box = (frame, left, share) => {
    const title = `${frame.name}\n${milliseconds(frame.total)}, of which its own ${milliseconds(frame.own)}`;
    Object.assign(add(boxes, 'button', { textContent: frame.name, title, onclick: () => draw(frame) }).style, {
      left: `${100 * left}%`, width: `${100 * share}%`, top: `${frame.depth * ROW_PIXELS}px`, background: colour(frame.name),
    });
    rows = Math.max(rows, frame.depth + 1);
  };
  for (let frame = top.parent; frame; frame = frame.parent) box(frame, 0, 1);
  const pending = [[top, 0, 1]];
  while (pending.length) {
    let [frame, left, share] = pending.pop();
    box(frame, left, share);
    for (const callee of frame.callees.values()) {
      share = callee.total / top.total;
      if (share >= NARROWEST_SHARE) pending.push([callee, left, share]);
      left += share;
    }
  }
  byId('graph').replaceChildren(boxes);
  byId('graph').style.height = `${rows * ROW_PIXELS}px`;
}

async function download(name) {
  const response = await get(`runs/${name}`);
  if (!response) throw new Error('This run has left memory, and has no file in that format.');
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

async function showRun() {
  const chosen = () => fragment().get('run') ?? listed.keys().next().value;
  const id = chosen();
  if (!id) throw new Error('No request has been profiled yet.');
  byId('run').hidden = true;
  byId('message').textContent = '';
  listed.forEach((row, its) => { row.ariaCurrent = its === id ? 'true' : null; });
  const run = await (await get(`runs/${encodeURIComponent(id)}`))?.json();
  if (!run) throw new Error('There is no such run.');
  const root = await loadFrames(run.run_id);
  if (id !== chosen()) return;
  byId('title').textContent = `${run.method} ${run.url}${run.truncated ? ' (truncated)' : ''}`;
  byId('downloads').replaceChildren();
  for (const format of FORMATS) {
    add(byId('downloads'), 'button', { textContent: format, onclick: reportingErrors(() => download(`${id}.${format}`)) });
  }
  byId('run').hidden = false;
  draw(root);
}

async function listMore() {
  const { runs, total, offset } = await (await get(`runs?offset=${listed.size}`)).json();
  for (const run of runs.filter(run => !listed.has(run.run_id))) {
    const row = add(byId('runs'), 'tr');
    listed.set(run.run_id, row);
    add(row, 'td', { textContent: new Date(run.timestamp_ms).toLocaleString() });
    add(add(row, 'td'), 'a', { textContent: `${run.method} ${run.url}`, href: `#run=${run.run_id}` });
    for (const textContent of [run.status, `${run.duration_ms} ms`, run.span_count, run.source, run.user_agent]) {
      add(row, 'td', { textContent });
    }
  }
  byId('more').hidden = offset + runs.length >= total;
}

const start = reportingErrors(async () => {
  await listMore();
  await showRun();
});

if (fragment().has('token')) {
  const rest = fragment();
  sessionStorage.setItem('token', rest.get('token'));
  rest.delete('token');
  history.replaceState(null, '', `#${rest}`);
}
byId('login').onsubmit = event => {
  event.preventDefault();
  sessionStorage.setItem('token', byId('token').value);
  start();
};
byId('more').onclick = reportingErrors(listMore);
byId('search').oninput = () => draw(zoomed);
onhashchange = reportingErrors(showRun);
start();
