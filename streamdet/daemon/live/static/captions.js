// Where captions go: along a side of their turned box, and over no other box or caption.
// A rectangle is { x, y, width, height, turn }: its centre and size on the screen, and radians clockwise.

export const FONT = '600 12px system-ui, "Liberation Sans", sans-serif';
const HEIGHT = 16;
const PADDING = 8;
const WIDEST = 190;
const AREA_A_CAPTION = 8000; // square pixels; more captions would hide the picture
const SLACK = 1; // pixels by which two rectangles may overlap, so that lines may touch

const ruler = new OffscreenCanvas(1, 1).getContext("2d");
ruler.font = FONT;

const axes = ({ turn }) => [[Math.cos(turn), Math.sin(turn)], [-Math.sin(turn), Math.cos(turn)]];
const dot = (a, b) => a[0] * b[0] + a[1] * b[1];

function reach(rectangle, axis) {
  const [across, down] = axes(rectangle);
  return (rectangle.width * Math.abs(dot(across, axis)) + rectangle.height * Math.abs(dot(down, axis))) / 2;
}

function overlap(a, b) {
  const between = [b.x - a.x, b.y - a.y];
  if (Math.max(Math.abs(between[0]), Math.abs(between[1])) > (a.width + a.height + b.width + b.height) / 2) return false;
  return [...axes(a), ...axes(b)].every((axis) => Math.abs(dot(between, axis)) < reach(a, axis) + reach(b, axis) - SLACK);
}

/** The same box, described so that its first side is within 45° of level and text on it reads easily. */
function levelled(box) {
  const quarters = Math.round(box.turn / (Math.PI / 2));
  const [width, height] = quarters % 2 ? [box.height, box.width] : [box.width, box.height];
  return { ...box, width, height, turn: box.turn - (quarters * Math.PI) / 2 };
}

/** From either end: over the box, within it if that hides little, or under it. */
function* places(box, width) {
  const [across, down] = axes(box);
  const [outside, start] = [(box.height + HEIGHT) / 2, (width - box.width) / 2];
  const roomy = width <= box.width && box.height >= 3 * HEIGHT;
  for (const rise of [-outside, ...(roomy ? [HEIGHT - outside] : []), outside]) {
    for (const shift of [start, -start]) {
      const [x, y] = [0, 1].map((i) => [box.x, box.y][i] + shift * across[i] + rise * down[i]);
      yield { x, y, width, height: HEIGHT, turn: box.turn };
    }
  }
}

/** For each box, best first: a rectangle with the first of its `texts` that has room, or null. */
export function placeCaptions(boxes, width, height) {
  const taken = [...boxes];
  const inView = (r) => [[r.x, width, [1, 0]], [r.y, height, [0, 1]]].every(([at, side, axis]) => Math.min(at, side - at) >= reach(r, axis) - SLACK);
  return boxes.map((box) => {
    if (taken.length - boxes.length >= Math.max(4, (width * height) / AREA_A_CAPTION)) return null;
    for (const text of box.texts) {
      for (const place of places(levelled(box), Math.min(ruler.measureText(text).width + PADDING, WIDEST))) {
        if (inView(place) && !taken.some((other) => other !== box && overlap(place, other))) {
          taken.push(place);
          return { ...place, text };
        }
      }
    }
    return null;
  });
}
