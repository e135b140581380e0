// The controls above the pictures, and the list that follows them.

const list = document.getElementById("figures");
const more = document.getElementById("more");
const view = list.classList.contains("scenes") ? scenes : thumbnails;
// The slider moves in steps, and so cannot hold the exact threshold that the tables are for.
const state = { threshold: data.threshold, pages: 1, large: null };

function chosen() {
  const inputs = controls.elements;
  return {
    class: inputs.class.value === "" ? null : Number(inputs.class.value),
    kind: inputs.kind.value,
    threshold: state.threshold,
    labels: inputs.labels.checked,
    predictions: inputs.predictions.checked,
  };
}

function show() {
  const choice = chosen();
  const ranked = data.images
    .map((image) => ({ image, badness: view.badness(image, choice) }))
    .filter(({ badness }) => badness !== null)
    .sort((a, b) => b.badness - a.badness);
  const place = ranked.findIndex(({ image }) => image.index === state.large);
  const shown = ranked.slice(0, Math.max(state.pages * view.pageSize, place + 1));
  const figures = shown.map(({ image }) => {
    const isLarge = image.index === state.large;
    const figure = element("figure", isLarge ? "large" : "");
    const { frame, words, captions } = view.figure(image, choice, isLarge);
    frame.addEventListener("click", () => enlarge(isLarge ? null : image.index));
    figure.append(frame, words);
    return { figure, frame, captions };
  });
  list.replaceChildren(...figures.map(({ figure }) => figure));
  more.hidden = shown.length === ranked.length;
  controls.elements.shown.textContent = choice.threshold.toFixed(2);
  controls.elements.count.textContent = `${ranked.length} of ${data.images.length} images`;
  for (const { frame, captions } of figures) placeCaptions(frame, captions);
}

function enlarge(index) {
  state.large = index;
  show();
  list.querySelector(".large")?.scrollIntoView({ block: "nearest" });
}

function resetControls() {
  const inputs = controls.elements;
  [inputs.class.value, inputs.kind.value, inputs.threshold.value] = ["", "any", data.threshold];
  inputs.labels.checked = inputs.predictions.checked = true;
  Object.assign(state, { threshold: data.threshold, pages: 1, large: null });
}

controls.addEventListener("input", ({ target }) => {
  if (target.name === "threshold") state.threshold = Number(target.value);
  if (target.tagName === "SELECT") state.pages = 1;
  show();
});

controls.addEventListener("reset", (event) => {
  event.preventDefault();
  resetControls();
  show();
});

more.addEventListener("click", () => {
  state.pages += 1;
  show();
});

for (const link of document.querySelectorAll("#suspects button")) {
  link.addEventListener("click", () => {
    resetControls();
    controls.elements.kind.value = "suspect";
    enlarge(Number(link.dataset.image));
  });
}

// Captions are placed in pixels, so they are placed anew when the pictures change their size.
let placedAt = null;
function showIfResized() {
  const size = `${list.clientWidth} ${innerHeight}`;
  if (size !== placedAt) show();
  placedAt = size;
}
addEventListener("resize", showIfResized);
showIfResized();

