// One stream: its picture, condition, figures and latency plot.

import { Picture } from "./picture.js";
import { clock, duration, fromTemplate, rounded, whole, write } from "./text.js";

const PLOT_S = 60;
const RATE_S = 3;
const JOINED_S = 3; // points of the plot further apart are not joined

export class Panel {
  constructor(input, source) {
    Object.assign(this, { input, source, number: 0, askedAt: 0, rate: 0, history: [], enlarged: false });
    this.node = fromTemplate("panel");
    this.picture = new Picture(this.part(".screen"));
    this.part(".enlarge").onclick = this.picture.node.onclick = () => this.enlarge(!this.enlarged);
    this.part(".enlarge").hidden = !source;
    write(this.part("h2"), source || input);
    write(this.part(".input"), !source ? "no named source" : source === input ? "" : `on ${input}`);
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  enlarge(wanted) {
    if (wanted === this.enlarged) return;
    this.enlarged = this.node.classList.toggle("enlarged", wanted);
    write(this.part(".enlarge"), wanted ? "Show all" : "Enlarge");
    this.part(".enlarge").focus();
    this.number = 0; // to get even the same frame again, at the other size
  }

  get onScreen() {
    const { top, bottom } = this.node.getBoundingClientRect();
    return this.node.isConnected && bottom > 0 && top < innerHeight;
  }

  showFigures(stream, now, unixS) {
    this.latest = { ...stream, unixS };
    this.showCondition();
    if (this.history.at(-1)?.at === now) return;
    this.history = [...this.history.filter((old) => old.at > now - PLOT_S), { ...stream, at: now }];
    // A slow source is averaged for longer, until a few frames have passed.
    const fast = this.history.findLast((old) => old.at <= now - RATE_S && old.processed <= stream.processed - 3);
    const first = fast ?? this.history[0];
    const flowing = stream.condition === "live" && first.at < now;
    this.rate = flowing ? (stream.processed - first.processed) / (now - first.at) : 0;
    write(this.part(".rate"), first.at < now ? rounded(this.rate) : "–");

    const median = this.history.findLast((old) => old.median_s !== null)?.median_s;
    write(this.part(".latency"), median === undefined || stream.condition !== "live" ? "–" : `${rounded(1000 * median)} ms`);

    const reasons = Object.entries(stream.dropped);
    const total = (entry) => Object.values(entry.dropped).reduce((sum, count) => sum + count, 0);
    write(this.part(".dropped"), whole(total(stream)));
    this.part(".dropped").classList.toggle("bad", total(stream) > total(first));
    const losses = reasons.map(([reason, count]) => `${whole(count)} ${reason.replaceAll("_", " ")}`);
    if (stream.missing) losses.push(`${whole(stream.missing)} lost before they arrived`);
    write(this.part(".losses"), losses.join(" · "));
    this.plot(now);
  }

  /** A picture is bright only while it is the present one of a working source. */
  showCondition() {
    const note = this.trouble(this.latest) || this.lag(this.latest);
    write(this.part(".note"), note);
    this.node.classList.toggle("stale", Boolean(note));
  }

  trouble({ condition, processed, reasons, silent_s, result_age_s, binds, addresses }) {
    const why = `(${reasons.join(", ").replaceAll("_", " ")}). The log says more.`;
    const where = `${binds ? "Listening on" : "Connecting to"} ${addresses.join(", ")}`;
    if (condition === "waiting") return `No frame has arrived yet. ${addresses.length ? where : ""}`;
    if (!processed && reasons.length) return `Every message was dropped ${why}`;
    if (condition === "dropping") return `Every frame has been dropped for ${duration(result_age_s)} ${why}`;
    if (condition === "stalled") return "Frames are waiting, but no result comes out. The log says more.";
    return condition === "silent" ? `No frame for ${duration(silent_s)}. ${where}` : "";
  }

  lag({ unixS, result_age_s, has_picture }) {
    const shown = this.picture.frame;
    if (!shown) return "Waiting for the next frame.";
    // The next picture of a slow source may simply be on its way.
    const behindS = unixS - result_age_s - shown.unix_s;
    const outdated = has_picture ? behindS > 2 && (result_age_s > 2 || behindS > 30) : behindS > 0.5;
    return outdated ? `This picture is from ${clock(shown.unix_s)}. Waiting for a newer one.` : "";
  }

  plot(now) {
    const points = this.history.filter((old) => old.median_s !== null);
    const highest = 1000 * Math.max(1e-4, ...points.map((old) => old.worst_s));
    const decade = 10 ** Math.floor(Math.log10(highest));
    const top = decade * [1, 2, 5, 10].find((step) => step * decade >= highest);
    write(this.part(".scale"), points.length ? `0–${+top.toPrecision(1)} ms` : "");
    for (const kind of ["median", "worst"]) {
      const steps = points.map((old, i) => {
        const joined = i && old.at - points[i - 1].at < JOINED_S;
        const x = 100 - (100 * (now - old.at)) / PLOT_S;
        return `${joined ? "L" : "M"}${x} ${100 - (1e5 * old[`${kind}_s`]) / top}h0`;
      });
      this.part(`.${kind}`).setAttribute("d", steps.join(""));
    }
  }

  showFrame(frame, bitmap) {
    const [rows, cols] = frame.shape;
    this.number = frame.number;
    this.picture.show(frame, bitmap);
    const more = frame.found > frame.boxes.length ? ` · best ${frame.boxes.length} of ${whole(frame.found)}` : "";
    write(this.part(".frame"), `${cols}×${rows} ${frame.dtype} · frame ${frame.seq} at ${clock(frame.unix_s)}${more}`);
    this.showCondition();
  }
}
