// A click on a heading sorts within each block. Cells with no number go last.
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const numeric = heading.classList.contains("number");
    const before = heading.getAttribute("aria-sort");
    const descending = before ? before === "ascending" : numeric;
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const sign = descending ? -1 : 1;
    const text = (row) => row.cells[heading.cellIndex].textContent;
    const compare = (a, b) => {
      if (!numeric) return sign * text(a).localeCompare(text(b), undefined, { numeric: true });
      const [x, y] = [a, b].map((row) => parseFloat(text(row).replaceAll(",", "")));
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);
    };
    for (const body of heading.closest("table").tBodies) body.append(...[...body.rows].sort(compare));
  });
}

// A phone shows no scroll bar, so a table that is cut off says so.
const widths = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    target.parentNode.classList.toggle("cut", target.scrollWidth > target.clientWidth + 1);
  }
});
for (const box of document.querySelectorAll(".grid .scroll")) widths.observe(box);

for (const figure of document.querySelectorAll(".panels figure")) {
  figure.querySelector("a").href = figure.querySelector("img").src;
}

const SHOWN_OF_A_KIND = 10;

// A cell is [id, present, method, rank, method, rank, ...], with each method that is wrong on it.
function* chosenMistakes(data, choice) {
  const fails = Number(choice.fails);
  const succeeds = choice.succeeds === "" ? null : Number(choice.succeeds);
  for (const { trial, methods, labels } of data.trials) {
    if (choice.trial !== "" && Number(choice.trial) !== trial) continue;
    if (succeeds !== null && !methods.includes(succeeds)) continue;
    for (const [label, seen, positives, cells] of labels) {
      if (choice.label !== "" && choice.label !== label) continue;
      for (const [id, present, ...pairs] of cells) {
        const ranks = new Map();
        for (let i = 0; i < pairs.length; i += 2) ranks.set(pairs[i], pairs[i + 1]);
        if (!ranks.has(fails) || ranks.has(succeeds)) continue;
        const kind = present ? "miss" : "false alarm";
        yield { trial, label, seen: Boolean(seen), id, kind, rank: ranks.get(fails), positives };
      }
    }
  }
}

// Unseen labels come first. Each label's worst mistake of a kind precedes any label's second worst.
function worstFirst(mistakes) {
  const badness = (own) => (own.kind === "miss" ? own.rank : -own.rank);
  const counts = new Map();
  const placed = mistakes.sort((a, b) => badness(b) - badness(a)).map((own) => {
    const group = JSON.stringify([own.trial, own.label, own.kind]);
    counts.set(group, (counts.get(group) ?? 0) + 1);
    return [counts.get(group), own];
  });
  return placed.sort(([p, a], [q, b]) => a.seen - b.seen || p - q).map(([, own]) => own);
}

// A spreadsheet must not take a name for a formula.
function csvCell(value) {
  const text = String(value ?? "").replace(/^(?=\s*[=+\-@])/, "'");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

for (const box of document.querySelectorAll(".errors")) {
  const data = JSON.parse(box.querySelector("script").textContent);
  const form = box.querySelector("form");
  const labels = new Set(data.trials.flatMap((own) => own.labels.map(([label]) => label)));
  for (const label of labels) form.elements.label.add(new Option(label, label));
  let listed = [];

  const show = () => {
    listed = worstFirst([...chosenMistakes(data, Object.fromEntries(new FormData(form)))]);
    const body = box.querySelector("tbody");
    body.replaceChildren();
    const worst = (kind) => listed.filter((own) => own.kind === kind).slice(0, SHOWN_OF_A_KIND);
    const shown = [...worst("miss"), ...worst("false alarm")];
    for (const own of shown) {
      const row = body.insertRow();
      const label = own.seen ? own.label : `${own.label} (unseen)`;
      for (const text of [label, own.id, own.kind]) row.insertCell().textContent = text;
      for (const number of [own.trial, own.rank, own.positives]) {
        Object.assign(row.insertCell(), { className: "number", textContent: number });
      }
    }
    const count = `${listed.length.toLocaleString("en")} ${listed.length === 1 ? "mistake" : "mistakes"}`;
    const part = listed.length > shown.length ? `, of which the table has the worst ${shown.length}` : "";
    box.querySelector("output").textContent = `${count}${part}.`;
  };
  form.addEventListener("change", show);
  box.addEventListener("toggle", show);

  box.querySelector(".export").addEventListener("click", () => {
    const { dataset, protocol, view, embedding } = data.benchmark;
    const setting = { dataset, protocol, view, embedding, method: data.specs[form.elements.fails.value] };
    const header = [...Object.keys(setting), "trial", "label", "seen", "id", "kind", "rank", "positives"];
    const rows = listed.map((own) => header.map((field) => ({ ...setting, ...own })[field]));
    const text = [header, ...rows].map((row) => row.map(csvCell).join(",") + "\n").join("");
    const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: "mistakes.csv" }).click();
  });
}
