// A click on a header sorts up, a second sorts down, and a third restores the report's order.

const compareWords = new Intl.Collator("en", { numeric: true }).compare;

// The first number in a cell such as "1,204", "71.2%", "68.5 – 73.7" or "-inf"; NaN if none.
function firstNumber(text) {
  const plain = text.replaceAll(",", "").replaceAll("−", "-");
  const found = plain.match(/-?(\binf\b|\d*\.?\d+(e[-+]?\d+)?)/);
  return found ? Number(found[0].replace("inf", "Infinity")) : NaN;
}

function sortedRows(rows, header, sign) {
  const numeric = header.classList.contains("number");
  const keyed = rows.map((row) => {
    const text = row.cells[header.cellIndex].textContent;
    return { row, key: numeric ? firstNumber(text) : text };
  });
  // Cells without a number go last in both directions.
  const byNumber = (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b));
  keyed.sort((a, b) => (numeric ? byNumber(a.key, b.key) : sign * compareWords(a.key, b.key)));
  return keyed.map(({ row }) => row);
}

for (const table of document.querySelectorAll("table.sortable")) {
  const headers = [...table.tHead.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  for (const header of headers) {
    // A button brings focus and the keyboard with it.
    const button = document.createElement("button");
    button.title = "Sort by this column";
    button.append(...header.childNodes);
    header.append(button);
    header.addEventListener("click", () => {
      const now = header.getAttribute("aria-sort");
      const next = { null: "ascending", ascending: "descending" }[now];
      for (const other of headers) other.removeAttribute("aria-sort");
      if (next) header.setAttribute("aria-sort", next);
      const sign = next === "ascending" ? 1 : -1;
      table.tBodies[0].append(...(next ? sortedRows(rows, header, sign) : rows));
    });
  }
}
