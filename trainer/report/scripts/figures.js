// One image under the reader's choices: how badly it did, and its figure.
// Names only ever become `textContent` or a property, so they stay text.

const data = JSON.parse(document.getElementById("data").textContent);
const controls = document.getElementById("controls");
const KIND_TITLES = new Map(Array.from(controls.elements.kind.options, (kind) => [kind.value, kind.text]));
// More would never find room in a picture, and each one has to be measured.
const MAX_CAPTIONS = 200;
// More would bury a picture that is not enlarged, so only errors may exceed this there.
const FEW_CAPTIONS = 8;

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function framedPicture(image) {
  const frame = element("div", "frame");
  frame.style.setProperty("--aspect", image.width / image.height);
  if (image.url) frame.append(Object.assign(new Image(), { src: image.url, alt: image.name }));
  return frame;
}

// Whether the filters ask for a box or an answer, which has `classes`, a `kind` and `isMistake`.
function isAskedFor(item, choice) {
  const kinds = { all: true, any: item.isMistake, suspect: item.suspect };
  return (choice.class === null || item.classes.includes(choice.class))
    && (kinds[choice.kind] ?? item.kind === choice.kind);
}

// The labels and the kept detections of an image. `BoxErrors::mistakes` counts the same mistakes.
function boxesOf(image, threshold) {
  const labels = image.labels.map(([bbox, index, mustBeFound]) => ({
    bbox,
    isLabel: true,
    classes: [index],
    name: data.classes[index],
    kind: mustBeFound ? "missed" : "ignored",
    look: mustBeFound ? "unfound" : "label",
    isMistake: mustBeFound,
    suspect: false,
  }));
  const kept = image.detections.filter(([, , score]) => score >= threshold).sort((a, b) => b[2] - a[2]);
  const detections = kept.map(([bbox, index, score, kind, labelIndex, suspect]) => {
    const label = labels[labelIndex];
    const isMistake = kind !== "right" && kind !== "ignored";
    // A label under a wrong box is not missed: that box is the mistake.
    if (label?.kind === "missed") Object.assign(label, { kind: "covered", isMistake: false });
    if (kind === "right") Object.assign(label, { kind: "found", look: "label" });
    const name = `${data.classes[index]} ${score.toFixed(2)}`;
    const classes = [index, ...(label?.classes ?? [])];
    return { bbox, classes, name, kind, look: isMistake ? "wrong" : kind, isMistake, suspect, label };
  });
  return [...labels, ...detections];
}

function mistakesInWords(boxes) {
  const counts = new Map();
  for (const { kind } of boxes.filter((box) => box.isMistake)) counts.set(kind, (counts.get(kind) ?? 0) + 1);
  return Array.from(counts, ([kind, count]) => `${count} ${KIND_TITLES.get(kind)}`).join(", ") || "no error";
}

const scenes = {
  pageSize: 12,

  // How many of the image's mistakes are asked for, or null if the filters leave the image out.
  badness(image, choice) {
    const asked = boxesOf(image, choice.threshold).filter((box) => isAskedFor(box, choice));
    const isShown = asked.length > 0 || (choice.kind === "all" && choice.class === null);
    return isShown ? asked.filter((box) => box.isMistake).length : null;
  },

  figure(image, choice, isLarge) {
    const frame = framedPicture(image);
    const boxes = boxesOf(image, choice.threshold);
    const asked = boxes.filter((box) => isAskedFor(box, choice));
    const inFocus = new Set([...asked, ...asked.map((box) => box.label)]);
    const isFiltered = choice.class !== null || !["any", "all"].includes(choice.kind);
    const captions = [];
    for (const box of boxes.filter((box) => (box.isLabel ? choice.labels : choice.predictions))) {
      const shares = box.bbox.map((value, axis) => value / (axis % 2 ? image.height : image.width));
      const [left, top, width, height] = shares.map((share) => `${100 * share}%`);
      const isFaded = isFiltered && !inFocus.has(box);
      const outline = element("div", `box ${box.look}${isFaded ? " faded" : ""}`);
      const text = box.isMistake ? `${box.name}: ${KIND_TITLES.get(box.kind)}` : box.name;
      Object.assign(outline.style, { left, top, width, height });
      frame.append(Object.assign(outline, { title: text }));
      // A found label is already named by the box that found it.
      const isNamed = box.kind === "found" && choice.predictions;
      if (!isFaded && !isNamed) captions.push({ text, shares, look: box.look });
    }
    const isUrgent = ({ look }) => look === "wrong" || look === "unfound";
    const wanted = isLarge ? Infinity : Math.max(FEW_CAPTIONS, captions.filter(isUrgent).length);
    captions.sort((a, b) => isUrgent(b) - isUrgent(a)).splice(Math.min(wanted, MAX_CAPTIONS));
    for (const caption of captions) {
      caption.element = frame.appendChild(element("span", `caption ${caption.look}`, caption.text));
    }
    const words = element("figcaption", "", `${image.name}: ${mistakesInWords(boxes)}`);
    return { frame, words, captions };
  },
};

const thumbnails = {
  pageSize: 28,

  // Wrong answers come first, the most confident ahead; then the right ones, the least confident ahead.
  badness({ label, predicted, score, suspect }, choice) {
    const isMistake = label !== predicted;
    const isShown = score >= choice.threshold
      && isAskedFor({ classes: [label, predicted], isMistake, suspect }, choice);
    const aboveLeast = score - Number(controls.elements.threshold.min);
    return isShown ? (isMistake ? 1 + aboveLeast : -aboveLeast) : null;
  },

  figure(image, choice) {
    const words = element("figcaption", "");
    const answer = `${data.classes[image.predicted]} ${image.score.toFixed(2)}`;
    const look = image.label === image.predicted ? "right" : "wrong";
    if (choice.labels) words.append(element("b", "answer", data.classes[image.label]));
    if (choice.predictions) words.append(element("span", `answer ${look}`, answer));
    words.append(element("small", "", image.name));
    return { frame: framedPicture(image), words, captions: [] };
  },
};

