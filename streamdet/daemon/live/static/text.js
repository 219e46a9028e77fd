// Names come from senders and label files. They reach the page only as `textContent`.

const COLOURS = ["#ffd23f", "#5cc8ff", "#6ee787", "#ff9bea", "#ffa257", "#5ff0dc", "#ff9494", "#bdb2ff"];
let labels = [];

/** Labels are coloured in the banks' order, so that the first eight all differ. */
export function setLabels(known) {
  labels = [...new Set(known)];
}

export function colourOf(label) {
  return COLOURS[Math.max(labels.indexOf(label), 0) % COLOURS.length];
}

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export function fromTemplate(id) {
  return document.getElementById(id).content.firstElementChild.cloneNode(true);
}

/** Leaves equal text alone, so that it can be selected and copied. */
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setChildren(parent, nodes) {
  const same = nodes.length === parent.children.length && nodes.every((n, i) => n === parent.children[i]);
  if (!same) parent.replaceChildren(...nodes);
}

export const whole = (number) => number.toLocaleString("en");
export const plural = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const rounded = (number) => number.toFixed(number < 1 && number > 0 ? 2 : number < 100 ? 1 : 0);
export const named = (found) => found.label + (found.track === null ? "" : ` #${found.track}`);

export function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}
