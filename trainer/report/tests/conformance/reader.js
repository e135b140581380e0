// Does each of `actions` to the page, and then puts what it saw in the page's place.

const all = (selector, within = document) => Array.from(within.querySelectorAll(selector));

// An action sets controls by their names, picks a class out of the curves, or clicks.
function act(action) {
  for (const [name, value] of Object.entries(action)) {
    if (name === "click") {
      document.querySelector(value).click();
      continue;
    }
    const control = document.querySelector(name === "pick" ? "#curve-class" : `#controls [name=${name}]`);
    control[control.type === "checkbox" ? "checked" : "value"] = value;
    control.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const more = document.getElementById("more");
  while (!more.hidden) more.click();
}

function luminance(color) {
  const [red, green, blue] = color.match(/[\d.]+/g).map((level) => ((level / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function figureSeen(figure) {
  const frame = figure.querySelector(".frame").getBoundingClientRect();
  const captionSeen = (caption) => {
    const [{ left, top, right, bottom }, style] = [caption.getBoundingClientRect(), getComputedStyle(caption)];
    return {
      text: caption.textContent,
      edges: [left - frame.left, top - frame.top, right - frame.left, bottom - frame.top],
      contrast: (luminance(style.backgroundColor) + 0.05) / (luminance(style.color) + 0.05),
    };
  };
  return {
    file_name: figure.querySelector("img").alt,
    text: figure.textContent,
    size: [frame.width, frame.height],
    boxes: all(".box", figure).length,
    captions: all(".caption", figure).map(captionSeen),
  };
}

function view() {
  const [, ...rows] = document.getElementById("confusion").rows;
  const { scrollWidth, clientWidth } = document.documentElement;
  return {
    figures: all("#figures figure").map(figureSeen),
    matrix: [rows.length, rows[0].cells.length - 1],
    picked_curves: all(".picked").map((line) => line.textContent),
    foreign_elements: all("u, [onerror], body script:not([type])").length,
    scrolls_sideways: scrollWidth > clientWidth,
  };
}

addEventListener("load", () => {
  const views = [];
  try {
    if (!all("img").every((picture) => picture.naturalWidth > 0)) faults.push("a picture is broken");
    for (const action of actions) {
      act(action);
      views.push(view());
    }
  } catch (fault) {
    faults.push(String(fault));
  }
  // Chromium would write these letters as entities.
  const escaped = (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const textContent = JSON.stringify([faults, views]).replace(/[<>&\u00a0]/g, escaped);
  document.body.replaceChildren(Object.assign(document.createElement("pre"), { id: "seen", textContent }));
});
