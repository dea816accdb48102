"use strict";
const control = (id) => document.getElementById(id);
const boards = [...document.querySelectorAll(".board")];
const partsOf = (board, entry) => board.querySelectorAll(`[data-entry="${entry}"]`);

function filter() {
  const words = control("search").value.toLowerCase().split(/\s+/);
  const allows = (id, value) => !control(id).value || control(id).value.split(" ").includes(value);
  for (const board of boards) {
    const shown = {};
    for (const { dataset } of board.querySelector("table").tBodies) {
      shown[dataset.entry] = allows("scale", dataset.scale) && allows("standing", dataset.standing)
        && words.every((word) => dataset.text.toLowerCase().includes(word));
    }
    for (const part of board.querySelectorAll("[data-entry]")) part.classList.toggle("filtered", !shown[part.dataset.entry]);
    board.querySelector(".empty").hidden = Boolean(board.querySelector("tbody:not(.filtered)"));
  }
}

function sort(table) {
  const heading = table.querySelector("th[aria-sort]");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? 1 : -1;
  const key = (body) => {
    const cell = body.rows[0].cells[heading.cellIndex];
    const figure = cell.querySelector(`.${document.body.dataset.metric}[data-value]`) ?? cell.querySelector("[data-value]");
    return figure ? Number(figure.dataset.value) : cell.textContent.trim();
  };
  const order = (a, b) => {
    if (a === "" || b === "") return (a === "") - (b === "");  // Empty cells go last either way.
    return sign * (typeof a === "number" ? a - b : a.localeCompare(b));
  };
  table.append(...[...table.tBodies].sort((a, b) => order(key(a), key(b)) || a.dataset.entry - b.dataset.entry));
}

for (const board of boards) {
  const table = board.querySelector("table");
  table.addEventListener("click", ({ target }) => {
    const heading = target.closest("th");
    if (heading) {
      const now = heading.getAttribute("aria-sort");
      const descending = now ? now === "ascending" : heading.classList.contains("number");
      table.querySelector("th[aria-sort]").removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      sort(table);
    } else if (target.matches(".name")) {
      const details = target.closest("tbody").querySelector(".details");
      target.setAttribute("aria-expanded", details.hidden);
      details.hidden = !details.hidden;
    }
  });
  board.addEventListener("mouseover", ({ target }) => {
    board.querySelectorAll(".pointed").forEach((part) => part.classList.remove("pointed"));
    partsOf(board, target.closest("[data-entry]")?.dataset.entry).forEach((part) => part.classList.add("pointed"));
    board.querySelectorAll(".point.pointed:not(:last-child)").forEach((point) => point.parentNode.append(point));
  });
}

function update() {
  document.body.dataset.metric = control("metric").value;
  document.body.dataset.sizes = control("sizes").value;
  boards.forEach((board) => sort(board.querySelector("table")));
  filter();
}
control("controls").addEventListener("input", update);
addEventListener("pageshow", update);
