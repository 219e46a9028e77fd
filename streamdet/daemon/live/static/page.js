// Asks the daemon for its state and its frames, for as long as the page can be seen.

import { Panel } from "./panel.js";
import { readFrame } from "./picture.js";
import { RecentList } from "./recent.js";
import { ask, byId, colourOf, element, fully, plural, rounded, setChildren, setColours, write } from "./text.js";

const STATE_MS = 500;
const FRAME_MS = 100;
const FRAMES_A_TURN = 4; // so that many sources cannot mean a flood of requests

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const recent = new RecentList();

let runId = null;
let panels = new Map();
let shownBanks = "";

function showStatus(phase, text) {
  document.body.dataset.phase = phase;
  write(byId("status"), text);
}

async function refreshState() {
  let state;
  try {
    const response = await ask("live/state", { hold: recent.heldFrames });
    if (response.status === 403) return showStatus("lost", "the token has changed: open the link in the daemon's log");
    state = await response.json();
  } catch {
    showStatus("lost", "disconnected, retrying");
    return;
  }
  if (state.run_id !== runId) {
    // Counts, frame numbers and track ids all start again with the daemon.
    [runId, panels] = [state.run_id, new Map()];
  }
  if (document.hidden) return;
  showStatus(...(state.phase === "ready" ? verdict(state.streams) : [state.phase, state.phase]));
  setColours(state.colours);
  byId("reload-failed").hidden = !state.reload_failed;
  showBanks(state.banks);
  showStreams(state);
  recent.update(state);
}

/** Green only while every source gives results. */
function verdict(streams) {
  // Bad messages with no name are no source, unless their input has no other.
  const named = new Set(streams.filter((stream) => stream.source).map((stream) => stream.input));
  const sources = streams.filter((stream) => stream.source || !named.has(stream.input));
  const live = sources.filter((stream) => stream.condition === "live").length;
  if (live === sources.length) return ["live", "live"];
  if (live) return ["partly", `${live} of ${sources.length} sources live`];
  if (sources.every((stream) => stream.condition === "waiting")) return ["waiting", "waiting for frames"];
  return ["down", "no source is live"];
}

function showStreams({ streams, clock_s, unix_s }) {
  panels = new Map(
    streams.map((stream) => {
      const key = JSON.stringify([stream.input, stream.source]);
      const panel = panels.get(key) ?? new Panel(stream.input, stream.source);
      panel.showFigures(stream, clock_s, unix_s);
      return [key, panel];
    }),
  );
  const all = [...panels.values()];
  setChildren(byId("streams"), all.map((panel) => panel.node));
  const rate = all.reduce((sum, panel) => sum + panel.rate, 0);
  write(byId("summary"), `${plural(all.filter((panel) => panel.source).length, "source")} · ${rounded(rate)} frames/s`);
}

function showBanks(banks) {
  if (shownBanks === JSON.stringify(banks)) return;
  shownBanks = JSON.stringify(banks);
  const items = banks.map((bank) => {
    const item = element("li");
    const labels = element("div", "labels");
    for (const label of bank.labels) {
      labels.appendChild(element("span", "", label)).style.setProperty("--colour", colourOf(label));
    }
    const uses = bank.uses.map(({ input, threshold, min_confidence }) => {
      const rule = min_confidence === null ? `the bank's threshold, ${fully(threshold)}` : `min_confidence ${min_confidence}`;
      return element("p", "", `on ${input}: ${rule}`);
    });
    item.append(element("b", "", bank.name), " ", element("code", "", bank.hash), labels, ...uses);
    return item;
  });
  byId("banks").replaceChildren(...items);
}

async function refreshFrames() {
  if (document.body.dataset.phase === "lost" || recent.examining) return;
  const due = [...panels.values()].filter((panel) => panel.source && panel.onScreen);
  for (const panel of due.sort((a, b) => a.askedAt - b.askedAt).slice(0, FRAMES_A_TURN)) {
    const { input, source, number, enlarged } = panel;
    const response = await ask("live/frame", { input, source, after: number, large: enlarged ? 1 : "" });
    if (response.status === 429) return; // it stays first in line
    panel.askedAt = performance.now();
    if (response.status === 200 && enlarged === panel.enlarged) panel.showFrame(...(await readFrame(response)));
  }
}

async function repeat(job, periodMs) {
  for (;;) {
    const next = sleep(periodMs);
    if (!document.hidden) await job().catch(console.warn);
    await next;
  }
}

// Nothing is asked for while the page is hidden, so on coming back it is out of date.
document.addEventListener("visibilitychange", () => document.hidden && showStatus("paused", "catching up"));
document.addEventListener("keydown", ({ key }) => key === "Escape" && panels.forEach((panel) => panel.enlarge(false)));

// The cookie has the token now, so keep it out of the address bar, bookmarks and screenshots.
history.replaceState(null, "", location.pathname);
repeat(refreshState, STATE_MS);
repeat(refreshFrames, FRAME_MS);
