// Asks the daemon for its state and its frames, for as long as the page can be seen.

import { colourOf, duration, element, fromTemplate, named, plural, rounded, setChildren, setLabels, write } from "./text.js";
import { Panel } from "./panel.js";

const STATE_MS = 500;
const FRAME_MS = 100;
const FRAMES_A_TURN = 4; // so that many sources cannot mean a flood of requests
const TIMEOUT_MS = 5000;

const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const ask = (path) => fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });

let runId = null;
let panels = new Map();
let entries = new Map();
let shownBanks = "";

function showStatus(phase, text) {
  document.body.dataset.phase = phase;
  write(byId("status"), text);
}

async function refreshState() {
  let state;
  try {
    const response = await ask("live/state");
    if (response.status === 403) return showStatus("lost", "the token has changed: open the link in the daemon's log");
    state = await response.json();
  } catch {
    showStatus("lost", "disconnected, retrying");
    return;
  }
  if (state.run_id !== runId) {
    // Counts, frame numbers and track ids all start again with the daemon.
    [runId, panels, entries] = [state.run_id, new Map(), new Map()];
  }
  showStatus(state.phase, state.phase === "ready" ? "live" : state.phase);
  byId("reload-failed").hidden = !state.reload_failed;
  showBanks(state.banks);
  showStreams(state);
  showRecent(state);
}

function showStreams({ streams, clock_s }) {
  panels = new Map(
    streams.map((stream) => {
      const key = JSON.stringify([stream.input, stream.source]);
      const panel = panels.get(key) ?? new Panel(stream.input, stream.source);
      panel.showFigures(stream, clock_s);
      return [key, panel];
    }),
  );
  const all = [...panels.values()];
  setChildren(byId("streams"), all.map((panel) => panel.node));
  const rate = all.reduce((sum, panel) => sum + panel.rate, 0);
  write(byId("summary"), `${plural(all.filter((panel) => panel.source).length, "source")} · ${rounded(rate)} frames/s`);
}

function showRecent({ recent, unix_s, streams }) {
  entries = new Map(
    recent.map((found) => {
      const node = entries.get(found.id) ?? fromTemplate("entry");
      const age = unix_s - found.unix_s;
      node.style.setProperty("--colour", colourOf(found.label));
      node.title = `${named(found)} at (${found.x.toFixed(0)}, ${found.y.toFixed(0)}) in ${found.source}, on ${found.input}`;
      node.querySelector("img").src = `data:image/jpeg;base64,${found.chip}`;
      write(node.querySelector("b"), named(found));
      write(node.querySelector(".detail"), `${found.confidence.toFixed(2)} · ${age < 2 ? "now" : duration(age)}`);
      write(node.querySelector(".where"), streams.length > 1 ? found.source : "");
      return [found.id, node];
    }),
  );
  setChildren(byId("recent"), [...entries.values()]);
}

function showBanks(banks) {
  if (shownBanks === JSON.stringify(banks)) return;
  shownBanks = JSON.stringify(banks);
  setLabels(banks.flatMap((bank) => bank.labels));
  const items = banks.map((bank) => {
    const item = element("li");
    const labels = element("div", "labels");
    for (const label of bank.labels) {
      labels.appendChild(element("span", "", label)).style.setProperty("--colour", colourOf(label));
    }
    const facts = `threshold ${bank.threshold.toFixed(2)} · on ${bank.inputs.join(", ")}`;
    item.append(element("b", "", bank.name), " ", element("code", "", bank.hash), labels, element("p", "", facts));
    return item;
  });
  byId("banks").replaceChildren(...items);
}

async function refreshFrames() {
  if (document.body.dataset.phase === "lost") return;
  const due = [...panels.values()].filter((panel) => panel.source && panel.onScreen);
  for (const panel of due.sort((a, b) => a.askedAt - b.askedAt).slice(0, FRAMES_A_TURN)) {
    const query = new URLSearchParams({ input: panel.input, source: panel.source, after: panel.number });
    const response = await ask(`live/frame?${query}`);
    if (response.status === 429) return; // it stays first in line
    panel.askedAt = performance.now();
    if (response.status !== 200) continue;
    const bytes = new Uint8Array(await response.arrayBuffer());
    const end = bytes.indexOf(10);
    const bitmap = await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" }));
    panel.showFrame(JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), bitmap);
    bitmap.close();
  }
}

async function repeat(job, periodMs) {
  for (;;) {
    const next = sleep(periodMs);
    if (!document.hidden) await job().catch(console.warn);
    await next;
  }
}

// The cookie has the token now, so keep it out of the address bar, bookmarks and screenshots.
history.replaceState(null, "", location.pathname);
repeat(refreshState, STATE_MS);
repeat(refreshFrames, FRAME_MS);
