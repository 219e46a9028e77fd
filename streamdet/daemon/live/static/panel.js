// One stream: its picture, boxes, trails, figures and latency plot.

import { colourOf, duration, element, fromTemplate, named, rounded, whole, write } from "./text.js";

const PLOT_S = 60;
const RATE_S = 3;
const SILENT_S = 3;
const TRAIL_POINTS = 25;
const AREA_A_CAPTION = 12000; // square screen pixels; more captions would hide the picture

export class Panel {
  constructor(input, source) {
    Object.assign(this, { input, source, number: 0, askedAt: 0, rate: 0, history: [], trails: new Map() });
    this.node = fromTemplate("panel");
    write(this.part("h2"), source || input);
    write(this.part(".input"), !source ? "no named source" : source === input ? "" : `on ${input}`);
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  get onScreen() {
    const { top, bottom } = this.node.getBoundingClientRect();
    return this.node.isConnected && bottom > 0 && top < innerHeight;
  }

  showFigures(stream, now) {
    if (this.history.at(-1)?.at === now) return;
    this.history = [...this.history.filter((old) => old.at > now - PLOT_S), { ...stream, at: now }];
    // A slow source is averaged for longer, until a few frames have passed.
    const fast = this.history.findLast((old) => old.at <= now - RATE_S && old.processed <= stream.processed - 3);
    const first = fast ?? this.history[0];
    const silent = stream.silent_s > SILENT_S && stream.silent_s * this.lastRate > 3;
    this.rate = first.at < now ? (stream.processed - first.processed) / (now - first.at) : 0;
    if (stream.silent_s < 1) this.lastRate = this.rate;
    if (silent) this.rate = 0;
    write(this.part(".rate"), first.at < now ? rounded(this.rate) : "–");

    const median = this.history.findLast((old) => old.median_s !== null)?.median_s;
    write(this.part(".latency"), median === undefined ? "–" : `${rounded(1000 * median)} ms`);

    const reasons = Object.entries(stream.dropped);
    const total = (entry) => Object.values(entry.dropped).reduce((sum, count) => sum + count, 0);
    write(this.part(".dropped"), whole(total(stream)));
    this.part(".dropped").classList.toggle("bad", total(stream) > total(first));
    const losses = reasons.map(([reason, count]) => `${whole(count)} ${reason.replaceAll("_", " ")}`);
    if (stream.missing) losses.push(`${whole(stream.missing)} lost before they arrived`);
    write(this.part(".losses"), losses.join(" · "));

    let note = "";
    if (!stream.processed && reasons.length) note = "Every message was dropped. The log says why.";
    else if (stream.silent_s === null) note = "No frame has arrived yet.";
    else if (stream.silent_s > SILENT_S) note = `No frame for ${duration(stream.silent_s)}.`;
    else if (!this.number) note = "Waiting for the next frame.";
    write(this.part(".note"), note);
    this.plot(now);
  }

  plot(now) {
    const points = this.history.filter((old) => old.median_s !== null);
    const highest = 1000 * Math.max(1e-4, ...points.map((old) => old.worst_s));
    const decade = 10 ** Math.floor(Math.log10(highest));
    const top = decade * [1, 2, 5, 10].find((step) => step * decade >= highest);
    write(this.part(".scale"), points.length ? `0–${+top.toPrecision(1)} ms` : "");
    for (const kind of ["median", "worst"]) {
      const steps = points.map((old, i) => {
        const joined = i && old.at - points[i - 1].at < SILENT_S;
        const x = 100 - (100 * (now - old.at)) / PLOT_S;
        return `${joined ? "L" : "M"}${x} ${100 - (1e5 * old[`${kind}_s`]) / top}h0`;
      });
      this.part(`.${kind}`).setAttribute("d", steps.join(""));
    }
  }

  showFrame(frame, bitmap) {
    const [rows, cols] = frame.shape;
    const canvas = this.part("canvas");
    if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    }
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    if (!this.number) write(this.part(".note"), "");
    this.number = frame.number;
    this.part(".picture").hidden = false;
    this.part(".picture").style.setProperty("--aspect", cols / rows);
    const more = frame.found > frame.boxes.length ? ` · best ${frame.boxes.length} of ${whole(frame.found)}` : "";
    write(this.part(".frame"), `${cols}×${rows} ${frame.dtype} · frame ${frame.seq}${more}`);

    // A pixel's centre is half a pixel in from its corner.
    const place = (node, x, y, width, height) => {
      node.style.left = `${(100 * (x + 0.5 - width / 2)) / cols}%`;
      node.style.top = `${(100 * (y + 0.5 - height / 2)) / rows}%`;
      node.style.width = `${(100 * width) / cols}%`;
      node.style.height = `${(100 * height) / rows}%`;
      return node;
    };
    const captions = Math.max(4, (canvas.clientWidth * canvas.clientHeight) / AREA_A_CAPTION);
    const nodes = frame.boxes.map((found, rank) => {
      const box = place(element("div", "box"), found.x, found.y, found.width, found.height);
      box.style.setProperty("--colour", colourOf(found.label));
      box.classList.toggle("coasting", Boolean(found.coasting));
      box.classList.toggle("high", found.y - found.height / 2 < 0.06 * rows);
      box.classList.toggle("right", found.x > 0.75 * cols);
      box.appendChild(element("i")).style.rotate = `${-(found.angle ?? 0)}deg`;
      if (rank < captions) {
        box.appendChild(element("span", "", named(found))).append(element("small", "", ` ${found.confidence.toFixed(2)}`));
      }
      return box;
    });
    if (frame.roi) {
      const [left, top, width, height] = frame.roi;
      nodes.push(place(element("div", "roi"), left + (width - 1) / 2, top + (height - 1) / 2, width, height));
    }
    this.part(".boxes").replaceChildren(...nodes.reverse());
    this.drawTrails(frame);
  }

  drawTrails({ boxes, shape: [rows, cols] }) {
    const tracked = boxes.filter((found) => found.track !== null);
    const extended = (found) => [...(this.trails.get(found.track) ?? []).slice(1 - TRAIL_POINTS), [found.x, found.y]];
    this.trails = new Map(tracked.map((found) => [found.track, extended(found)]));
    const svg = this.part(".trails");
    svg.setAttribute("viewBox", `-0.5 -0.5 ${cols} ${rows}`);
    svg.replaceChildren(
      ...tracked.map((found) => {
        const line = document.createElementNS(svg.namespaceURI, "polyline");
        line.setAttribute("points", this.trails.get(found.track).join(" "));
        line.setAttribute("stroke", colourOf(found.label));
        return line;
      }),
    );
  }
}
