// Where captions go: at their boxes, inside the picture, and never on one another.

// How many rows a caption may move from a box's top or bottom edge. Further away, a reader could
// not tell which box it names.
const REACH = 3;

// The corners to try for a caption of this size, the best first.
function* places(box, width, height) {
  for (let by = 0; by < REACH * height; by += height) {
    for (const top of [box.top - height - by, box.top + by, box.bottom + by, box.bottom - height - by]) {
      yield [box.left, top];
      yield [box.right - width, top];
    }
  }
}

function overlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

// Moves each caption of `frame` to a free place at its box, and removes one that finds none.
// `captions` has the most important first, each as its element and its box in shares of the frame.
function placeCaptions(frame, captions) {
  const room = frame.getBoundingClientRect();
  // Everything is measured before anything moves, so the page is laid out only once.
  const sizes = captions.map(({ element }) => element.getBoundingClientRect());
  const taken = [];
  captions.forEach(({ element, shares: [x, y, across, down] }, index) => {
    const { width, height } = sizes[index];
    const [left, right] = [x, x + across].map((share) => share * room.width);
    const [top, bottom] = [y, y + down].map((share) => share * room.height);
    const inside = ([x, y]) => {
      const left = Math.floor(Math.max(0, Math.min(x, room.width - width)));
      const top = Math.floor(Math.max(0, Math.min(y, room.height - height)));
      return { left, top, right: left + width, bottom: top + height };
    };
    const plates = Array.from(places({ left, top, right, bottom }, width, height), inside);
    const plate = plates.find((plate) => !taken.some((other) => overlap(plate, other)));
    if (plate && height <= room.height) {
      taken.push(plate);
      Object.assign(element.style, { left: `${plate.left}px`, top: `${plate.top}px` });
    } else {
      element.remove();
    }
  });
}

