"use strict";
// Sorting, filtering and choosing, for every table and picker in the page.
{
  const collator = new Intl.Collator("en", { numeric: true });

  function sortBy(heading) {
    const body = heading.closest("table").tBodies[0];
    const numeric = !heading.classList.contains("text");
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : !numeric || heading.textContent === "#";
    for (const other of heading.parentElement.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

    const cell = (row) => row.cells[heading.cellIndex];
    const blank = (row) => numeric && cell(row).dataset.sort === undefined;
    const compare = (a, b) =>
      numeric ? a.dataset.sort - b.dataset.sort : collator.compare(a.textContent, b.textContent);
    const rows = [...body.rows].sort(
      (a, b) => blank(a) - blank(b) || (ascending ? 1 : -1) * compare(cell(a), cell(b)) || 0,
    );
    body.append(...rows);
  }

  function filterBy(input) {
    const words = input.value.toLowerCase().split(/\s+/);
    for (const row of input.closest(".table").querySelector("tbody").rows) {
      const names = [...row.querySelectorAll(".text")].map((cell) => cell.textContent);
      const text = names.join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  }

  function pick(select) {
    const panes = select.closest(".picker").querySelectorAll(":scope > .pane");
    panes.forEach((pane, index) => (pane.hidden = index !== select.selectedIndex));
  }

  document.addEventListener("click", ({ target }) => {
    const heading = target.closest("th");
    if (heading?.querySelector("button")) sortBy(heading);
  });
  document.addEventListener("input", ({ target }) => {
    if (target.matches(".table > input")) filterBy(target);
  });
  document.addEventListener("change", ({ target }) => {
    if (target.matches(".picker > .choice > select")) pick(target);
  });
}
