// A frame with its boxes, captions and trails.

import { FONT, placeCaptions } from "./captions.js";
import { briefly, colourOf, element, fromTemplate, named } from "./text.js";

const TRAIL_POINTS = 25;

/** The daemon's reply is a line of JSON and then a JPEG file. */
export async function readFrame(response) {
  const bytes = new Uint8Array(await response.arrayBuffer());
  const end = bytes.indexOf(10);
  const bitmap = await createImageBitmap(new Blob([bytes.subarray(end + 1)], { type: "image/jpeg" }));
  return [JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), bitmap];
}

function place(node, { x, y, width, height, turn = 0 }, label) {
  const px = (value) => `${value}px`;
  Object.assign(node.style, { left: px(x - width / 2), top: px(y - height / 2), width: px(width), height: px(height), rotate: `${turn}rad` });
  node.style.setProperty("--colour", colourOf(label));
  return node;
}

export class Picture {
  constructor(parent) {
    Object.assign(this, { frame: null, chosen: null, width: 0, trails: new Map() });
    this.node = parent.appendChild(fromTemplate("picture"));
    this.part(".captions").style.font = FONT;
    new ResizeObserver(([{ contentRect }]) => {
      this.width = contentRect.width;
      if (this.frame) this.drawBoxes();
    }).observe(this.node);
  }

  part(selector) {
    return this.node.querySelector(selector);
  }

  /** `chosen` is a detection of this frame to point out. */
  show(frame, bitmap, chosen = null) {
    Object.assign(this, { frame, chosen });
    const canvas = this.part("canvas");
    if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
      Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    }
    canvas.getContext("2d").drawImage(bitmap, 0, 0);
    bitmap.close();
    this.node.hidden = false;
    this.node.style.setProperty("--aspect", frame.shape[1] / frame.shape[0]);
    this.drawBoxes();
    if (!chosen) this.drawTrails();
  }

  drawBoxes() {
    const { shape: [rows, cols], roi } = this.frame;
    const zoom = this.width / cols;
    // A pixel's centre is half a pixel in from its corner.
    const onScreen = ({ x, y, width, height, angle }) => ({
      x: zoom * (x + 0.5), y: zoom * (y + 0.5), width: zoom * width, height: zoom * height, turn: (-(angle ?? 0) * Math.PI) / 180,
    });
    const isChosen = (found) => ["label", "x", "y"].every((key) => found[key] === this.chosen?.[key]);
    const all = this.frame.boxes.toSorted((a, b) => isChosen(b) - isChosen(a));
    const boxes = all.map((found) => {
      const texts = [`${named(found)} ${briefly(found.confidence)}`, named(found)];
      return { ...onScreen(found), found, texts };
    });

    const nodes = boxes.map((box) => {
      const node = place(element("div", "box"), box, box.found.label);
      node.title = box.texts[0];
      node.classList.toggle("coasting", Boolean(box.found.coasting));
      node.classList.toggle("chosen", isChosen(box.found));
      return node;
    });
    if (roi) {
      const [left, top, width, height] = roi;
      nodes.push(place(element("div", "roi"), onScreen({ x: left + (width - 1) / 2, y: top + (height - 1) / 2, width, height })));
    }
    this.part(".boxes").replaceChildren(...nodes.reverse());
    const captions = placeCaptions(boxes, zoom * cols, zoom * rows);
    this.part(".captions").replaceChildren(
      ...captions.flatMap((caption, i) => (caption ? place(element("span", "caption", caption.text), caption, all[i].label) : [])),
    );
  }

  drawTrails() {
    const { boxes, shape: [rows, cols] } = this.frame;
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
