// Picking one class out of the curves.

document.getElementById("curve-class")?.addEventListener("input", ({ target }) => {
  for (const line of document.querySelectorAll(".by-class [data-class]")) {
    // The last line of a chart lies on top.
    if (line.classList.toggle("picked", line.dataset.class === target.value)) line.parentNode.append(line);
  }
});
