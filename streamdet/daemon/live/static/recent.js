// The list of recent detections, and the dialog that examines one.

import { Picture, readFrame } from "./picture.js";
import { address, ask, briefly, byId, clock, colourOf, duration, element, fromTemplate, fully, moment, named, setChildren, write } from "./text.js";

const JUST_NOW_S = 2;
const IN_USE_MS = 4000;

export class RecentList {
  constructor() {
    Object.assign(this, { held: false, usedAt: -Infinity, runId: null, entries: [], nodes: new Map(), opened: null, state: null });
    this.dialog = byId("examine");
    this.picture = new Picture(this.dialog.querySelector(".screen"));
    byId("hold").onclick = () => this.hold(!this.held);
    for (const use of ["pointermove", "pointerdown", "keydown", "focusin"]) {
      byId("recent").addEventListener(use, () => (this.usedAt = performance.now()));
    }
    byId("newer").onclick = () => this.step(-1);
    byId("older").onclick = () => this.step(1);
    this.dialog.onkeydown = ({ key }) => this.step({ ArrowLeft: -1, ArrowRight: 1 }[key]);
    this.dialog.onclose = () => this.nodes.get(this.opened.id)?.firstElementChild.focus();
  }

  get examining() {
    return this.dialog.open;
  }

  /** It also stands still while it is being used, so that nothing moves from under a click or a key. */
  get still() {
    return this.held || this.examining || performance.now() < this.usedAt + IN_USE_MS;
  }

  /** The frames that the daemon must keep for this page. */
  get heldFrames() {
    return this.still ? [...new Set(this.entries.map((entry) => entry.frame))].join() : "";
  }

  hold(wanted) {
    [this.held, this.usedAt] = [wanted, -Infinity];
    write(byId("hold"), wanted ? "Resume" : "Hold");
    if (this.state) this.update(this.state);
  }

  update(state) {
    this.state = state;
    if (!this.still) {
      if (this.runId !== state.run_id) this.nodes.clear();
      [this.entries, this.runId] = [state.recent, state.run_id];
    }
    const latest = new Map(this.runId === state.run_id ? state.recent.map((entry) => [entry.id, entry]) : []);
    this.nodes = new Map(this.entries.map((entry) => [entry.id, this.show(entry, latest.get(entry.id) ?? entry)]));
    setChildren(byId("recent"), [...this.nodes.values()]);
    byId("paused").hidden = !this.still;
    write(byId("coverage"), this.coverage(state));
  }

  show(entry, { last_unix_s }) {
    const node = this.nodes.get(entry.id) ?? fromTemplate("entry");
    const [chip, age] = [`data:image/jpeg;base64,${entry.chip}`, this.state.unix_s - last_unix_s];
    node.style.setProperty("--colour", colourOf(entry.label));
    node.firstElementChild.onclick = () => this.open(entry);
    if (node.querySelector("img").src !== chip) node.querySelector("img").src = chip;
    write(node.querySelector("b"), named(entry));
    write(node.querySelector(".detail"), `${briefly(entry.confidence)} ${clock(entry.unix_s)}`);
    write(node.querySelector(".age"), age < JUST_NOW_S ? "seen just now" : `seen ${duration(age)} ago`);
    write(node.querySelector(".where"), this.state.streams.length > 1 ? entry.source : "");
    return node;
  }

  /** The daemon lists only what it finds while a page is in view, so say when that was. */
  coverage({ recent, since_unix_s, gap_unix_s }) {
    const gap = `Nothing was listed from ${clock(gap_unix_s)} to ${clock(since_unix_s)}, while no page was in view.`;
    if (!recent.length) return `Nothing found since ${clock(since_unix_s)}.`;
    return this.entries.some((entry) => entry.unix_s < since_unix_s) ? gap : "";
  }

  step(by) {
    const entry = this.entries[this.entries.indexOf(this.opened) + by];
    if (entry) this.open(entry);
  }

  async open(entry) {
    this.opened = entry;
    this.describe(entry);
    const query = { run: this.runId, frame: entry.frame };
    for (const labels of ["csv", "coco"]) byId(labels).href = address("live/kept/download", { ...query, labels });
    byId("close-up").src = `data:image/jpeg;base64,${entry.chip}`;
    this.picture.node.style.visibility = "hidden";
    if (!this.examining) this.dialog.showModal();

    const response = await ask("live/kept/frame", query).catch(() => null);
    const frame = response?.ok && (await readFrame(response));
    if (this.opened !== entry) return;
    const trouble = response ? "The daemon no longer has this frame." : "The daemon does not answer.";
    write(this.dialog.querySelector(".note"), frame ? "" : trouble);
    byId("downloads").hidden = !frame;
    if (!frame) return;
    this.picture.show(...frame, entry);
    this.picture.node.style.visibility = "";
    byId("close-up").src = address("live/kept/close-up", { ...query, index: entry.index });
  }

  describe(entry) {
    const degrees = (value) => (value === null ? null : `${value.toFixed(1)}°`);
    const facts = {
      Source: entry.source,
      Input: entry.input,
      Time: moment(entry.unix_s),
      Frame: entry.seq,
      Confidence: fully(entry.confidence),
      Box: `${entry.width.toFixed(0)}×${entry.height.toFixed(0)} at ${entry.x.toFixed(1)}, ${entry.y.toFixed(1)}`,
      Angle: degrees(entry.angle),
      Aspect: degrees(entry.aspect),
      Bank: entry.bank,
    };
    const known = Object.entries(facts).filter(([, value]) => value !== null);
    byId("facts").replaceChildren(...known.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
    write(byId("examined"), named(entry));
    this.dialog.style.setProperty("--colour", colourOf(entry.label));
    byId("newer").ariaDisabled = entry === this.entries[0];
    byId("older").ariaDisabled = entry === this.entries.at(-1);
  }
}
