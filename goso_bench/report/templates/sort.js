for (const header of document.querySelectorAll("table.sortable th:has(button)")) {
  header.addEventListener("click", () => {
    const body = header.closest("table").tBodies[0];
    const isText = header.classList.contains("text");
    const ascending = header.ariaSort ? header.ariaSort === "descending" : isText;
    const key = (row) => row.cells[header.cellIndex].dataset.value ?? row.cells[header.cellIndex].textContent;
    const compare = (a, b) => (isText ? key(a).localeCompare(key(b)) : key(a) - key(b));
    for (const other of header.parentElement.cells) other.ariaSort = null;
    header.ariaSort = ascending ? "ascending" : "descending";
    body.append(...[...body.rows].sort((a, b) => (ascending ? compare(a, b) : compare(b, a))));
  });
}
