// Names come from senders and label files. They reach the page only as `textContent`.

const TIMEOUT_MS = 5000;

export const byId = (id) => document.getElementById(id);
export const address = (path, query) => `${path}?${new URLSearchParams(query)}`;
export const ask = (path, query) => fetch(address(path, query), { signal: AbortSignal.timeout(TIMEOUT_MS) });

let colours = new Map();

export function setColours(pairs) {
  colours = new Map(pairs);
}

export const colourOf = (label) => colours.get(label) ?? "#fff";

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function fromTemplate(id) {
  return byId(id).content.firstElementChild.cloneNode(true);
}

/** Leaves equal text alone, so that it can be selected and copied. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setChildren(parent, nodes) {
  const same = nodes.length === parent.children.length && nodes.every((n, i) => n === parent.children[i]);
  if (same) return;
  const focused = document.activeElement;
  parent.replaceChildren(...nodes);
  if (parent.contains(focused)) focused.focus({ preventScroll: true });
}

export const whole = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const rounded = (number) => number.toFixed(number < 1 && number > 0 ? 2 : number < 100 ? 1 : 0);
export const named = (found) => found.label + (found.track === null ? "" : ` #${found.track}`);

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

export const clock = (unixS) => new Date(1000 * unixS).toLocaleTimeString("en-GB");

/** Such as "2031-05-04 17:03:09.250 GMT+2". */
export function moment(unixS) {
  const digits = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  const date = new Date(1000 * unixS);
  const zone = date.toLocaleTimeString("en-GB", { timeZoneName: "shortOffset" }).split(" ").at(-1);
  return `${date.toLocaleString("sv", { ...digits, fractionalSecondDigits: 3 }).replace(",", ".")} ${zone}`;
}

/** Never "1.00", since nothing is certain. */
export const briefly = (confidence) => Math.min(confidence, 0.99).toFixed(2);

/** With the digits that tell it from 0 and from 1. */
export function fully(confidence) {
  const nearest = Math.min(confidence, 1 - confidence, 0.1);
  return nearest > 0 ? confidence.toFixed(Math.min(2 - Math.floor(Math.log10(nearest)), 17)) : `${confidence}`;
}
