const form = document.forms[0];
const menus = [...form.elements];
const METHODS = {
  strict: ["strictly zero-shot", (marks) => !marks.includes("open_vocabulary")],
  open: ["open vocabulary", (marks) => marks.includes("open_vocabulary")],
  inductive: ["not transductive", (marks) => !marks.includes("transductive")],
  untuned: ["not tuned", (marks) => !marks.includes("tuned")],
};
const PLOT = { left: 50, right: 385, top: 14, bottom: 255, radius: 8 };

// Children are appended as text or as nodes, so no name is ever read as markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter(Boolean));
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const unique = (values) => [...new Set(values)];
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
const isFirst = (places) => parseInt(places) === 1;

// What a choice shows. A choice has a value for each menu, and "" means all.

const measureOf = (choice) => board.measures.find(({ score }) => score === choice.score);
const isChosen = (benchmark, choice) =>
  ["kind", "dataset", "protocol"].every((menu) => !choice[menu] || benchmark[menu] === choice[menu]);
const isShown = (entry, choice) => !choice.methods || METHODS[choice.methods][1](entry.marks);

function rowsOf(table) {
  return table.rows.map(([entry, places, mean, score, difference, interval], index) => (
    { ...board.entries[entry], number: index + 1, places, mean, score, difference, interval }
  ));
}

function tablesOf(choice) {
  return measureOf(choice).tables.filter((table) =>
    isChosen(board.benchmarks[table.benchmark], choice)
    && table.rows.some(([entry]) => isShown(board.entries[entry], choice)));
}

// The values that show something, given the other menus.
function offered(menu, choice) {
  let values;
  if (menu === "score") values = board.measures.map(({ score }) => score);
  else if (menu === "methods") {
    const narrows = (methods) => !board.entries.every((entry) => isShown(entry, { methods }));
    values = ["", ...Object.keys(METHODS).filter(narrows)];
  } else values = ["", ...unique(board.benchmarks.map((benchmark) => benchmark[menu]))];
  return values.filter((value) => tablesOf({ ...choice, [menu]: value }).length);
}

// An address may come from an older board, so a part of it that would show nothing is dropped.
function choiceInAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const choice = { score: board.measures.find(({ tables }) => tables.length).score };
  for (const { name } of menus) {
    if (offered(name, choice).includes(asked.get(name))) choice[name] = asked.get(name);
  }
  return choice;
}

const addressOf = (choice) => "#" + new URLSearchParams(Object.entries(choice).filter(([, value]) => value));

// The parts of a table.

function marked({ name, marks }) {
  return [name, ...board.signs.filter(([mark]) => marks.includes(mark)).map(([, sign]) => sign)].join(" ");
}

// A long spec may break after its punctuation, and not within a word.
const breakable = (text) => text.split(/(?<=[:=,])/).flatMap((part) => [part, html("wbr", {})]);

function key(sentences, rows) {
  const signs = board.signs.filter(([mark]) => rows.some(({ marks }) => marks.includes(mark)));
  const lines = [...sentences, ...signs.map(([, , note]) => note)].filter(Boolean);
  return html("ul", { class: "key" }, lines.map((line) => html("li", {}, line)));
}

function kindHeading(kind) {
  const reasons = [
    kind.startsWith("open") && "They use a model that may have met the unseen names in pretraining.",
    kind.endsWith("features") && "They had the same task, but not the same inputs.",
  ].filter(Boolean);
  const apart = reasons.length > 0 && html("p", { class: "note" }, `${reasons.join(" ")} So they are ranked apart.`);
  return [html("h3", {}, capitalised(kind)), apart];
}

function scrolling(headings, lines) {
  const head = html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading))));
  return html("div", { class: "scroll" }, html("table", {}, head, html("tbody", {}, lines)));
}

// The mean ranks.

function meanRanks(ranks, choice) {
  const below = ranks.benchmarks.map((benchmark) =>
    rowsOf(measureOf(choice).tables.find((table) => table.benchmark === benchmark && table.kind === ranks.kind)));
  const rows = below.flat(), named = (name) => rows.filter((row) => row.name === name);
  const method = (name) => ({ name, marks: named(name).flatMap(({ marks }) => marks) });
  const shown = ranks.rows.filter(([name]) => isShown(method(name), choice));
  const unranked = unique(rows.map(({ name }) => name))
    .filter((name) => named(name).length < below.length && isShown(method(name), choice));
  if (!shown.length && !unranked.length) return null;

  const lines = shown.map(([name, places, mean, interval, parts]) => html("tr", { class: isFirst(places) ? "first" : "" },
    html("th", { scope: "row" }, breakable(marked(method(name)))),
    html("td", {}, places),
    html("td", {}, `${mean} `, html("small", {}, interval)),
    parts.split(" ").map((part, column) => {
      const there = below[column].find((row) => row.name === name).places;
      return html("td", { class: "part" }, part === there ? part : html("i", { title: `${there} in the table below` }, part));
    })));
  const links = ranks.benchmarks.map((number) => {
    const { dataset, protocol, title } = board.benchmarks[number];
    return html("a", { href: addressOf({ ...choice, dataset, protocol }) }, `${title} `, html("small", {}, protocol));
  });
  const differs = lines.some((line) => line.querySelector("i"));
  const notes = key([
    "Each linked column has the places of one table below. Tied methods take the middle of theirs, so 1–4 counts as 2.5. In the mean, each dataset counts once.",
    "The interval holds 95% of the mean ranks that breaking those ties at random would give. It says nothing of other datasets.",
    "Bold: the best, and those whose intervals overlap its own, or that no table shows to be behind it. They share their places.",
    differs && `Italic places differ from those below, because the ${ranks.rows.length} methods that are in all these tables are ranked among themselves. Otherwise one could rise by staying out of a crowded table.`,
  ], [...shown.map(([name]) => name), ...unranked].map(method));
  const counted = (name) => `${marked(method(name))} (${named(name).length} of ${below.length})`;
  return html("div", { class: "kind" }, kindHeading(ranks.kind),
    lines.length > 0 && [notes, scrolling(["Method", "Places", "Mean rank, and interval", ...links], lines)],
    unranked.length > 0 && html("p", { class: "note unranked" }, `Not ranked, as they are in only some of these tables: ${unranked.map(counted).join(", ")}.`));
}

// One table of scores, with its key and its plot.

function scoreLine(row) {
  const toggle = html("button", { class: "name", "aria-expanded": false }, html("span", { class: "dot" }, `${row.number}`), html("span", {}, breakable(marked(row))));
  const line = html("tr", { class: isFirst(row.places) ? "first" : "" },
    html("th", { scope: "row" }, toggle),
    html("td", {}, row.places),
    html("td", {}, row.score),
    html("td", {}, `${row.difference} `, html("small", {}, row.interval)),
    html("td", {}, row.seconds ? `${row.seconds}` : "–"));
  toggle.onclick = () => {
    const opens = toggle.ariaExpanded === "false";
    toggle.ariaExpanded = opens;
    if (opens) line.after(commandLine(row));
    else line.nextSibling.remove();
  };
  return line;
}

function commandLine({ command, needs }) {
  return html("tr", { class: "how" }, html("td", { colspan: 5 }, html("div", {},
    "This command trains the row again, and checks its scores.",
    html("div", { class: "command" }, html("code", {}, command), html("button", { class: "tool", "data-copy": command }, "Copy")),
    "It needs:",
    html("ul", {}, needs.map((need) => html("li", {}, board.needs[need]))))));
}

function scores(table, choice) {
  const all = rowsOf(table), rows = all.filter((row) => isShown(row, choice));
  const { higherIsBetter } = measureOf(choice);
  const isUneven = all.some((row, index) => index && (higherIsBetter ? 1 : -1) * (row.mean - all[index - 1].mean) > 0);
  const notes = key([
    `Scores are mean ± SEM in percent, and ${higherIsBetter ? "higher" : "lower"} is better. The leader, ${all[0].name}, has the best mean.`,
    "Against the leader: the difference in points, and its 95% interval, paired by trial. Bold: the leader, and those whose interval holds zero. They share their places, and the best of the rest leads the next tie.",
    isUneven && "A method whose trials vary much can tie with a leader, and so stand above a steady one with a better mean.",
    all.some(({ interval }) => interval === "no interval") && "One trial, or copies of one, give no interval, and so tell no method from another.",
    "Choose a name for the command that trains it again.",
  ], rows);
  return html("div", { class: "kind" }, kindHeading(table.kind), html("div", { class: "beside" },
    notes,
    scrolling(["Method", "Places", choice.score, "Against the leader", "Fit (s)"], rows.map(scoreLine)),
    plot(rows.filter(({ seconds }) => seconds), table.ticks, choice.score)));
}

// Where a dot may move, the nearest first. Sideways counts as nearer, since times are rough.
const SHIFTS = Array.from({ length: 81 * 61 }, (_, n) => ({ x: 4 * (n % 81 - 40), y: 4 * (Math.floor(n / 81) - 30) }))
  .sort((a, b) => a.x ** 2 + 4 * a.y ** 2 - b.x ** 2 - 4 * b.y ** 2);

function freePlace(own, taken) {
  const { left, right, top, bottom, radius } = PLOT;
  for (const shift of SHIFTS) {
    const x = own.x + shift.x, y = own.y + shift.y;
    const isClear = (other) => (other.x - x) ** 2 + (other.y - y) ** 2 > (2 * radius + 1) ** 2;
    if (x >= left && x <= right && y >= top && y <= bottom && taken.every(isClear)) return { x, y };
  }
  return own;
}

function plot(rows, [xs, ys], score) {
  if (!rows.length) return null;
  const { left, right, top, bottom, radius } = PLOT;
  const across = (seconds) => left + (right - left) * Math.log(seconds / xs[0]) / Math.log(xs.at(-1) / xs[0]);
  const up = (mean) => bottom - (bottom - top) * (mean - ys[0]) / (ys.at(-1) - ys[0]);
  const round = (tick) => `${+tick.toPrecision(6)}`;
  const taken = [], threads = [];
  const dots = rows.map((row) => {
    const own = { x: across(row.seconds), y: up(row.mean) };
    const { x, y } = freePlace(own, taken);
    taken.push({ x, y });
    if (x !== own.x || y !== own.y) threads.push(svg("path", { class: "thread", d: `M${own.x} ${own.y}L${x} ${y}` }));
    return svg("g", { class: isFirst(row.places) ? "first" : "", transform: `translate(${x} ${y})` },
      svg("title", {}, `${row.name}: ${row.score}, ${row.seconds} s`), svg("circle", { r: radius }), svg("text", {}, `${row.number}`));
  });
  return html("figure", {},
    svg("svg", { viewBox: "0 0 400 300", role: "img", "aria-label": `${score} against fit time` },
      xs.flatMap((tick) => [svg("path", { d: `M${across(tick)} ${top}V${bottom}` }), svg("text", { x: across(tick), y: 274 }, round(tick))]),
      ys.flatMap((tick) => [svg("path", { d: `M${left} ${up(tick)}H${right}` }), svg("text", { x: 29, y: up(tick) }, round(tick))]),
      svg("text", { x: 217, y: 291 }, "seconds to fit"),
      svg("text", { transform: "translate(8 133) rotate(-90)" }, `${score} (%)`),
      threads, dots),
    html("figcaption", { class: "note" }, "Dots have the numbers of their rows. Times are from the machine that made each file, and are at least 0.1 s.",
      threads.length > 0 && " A dot that would hide another is moved aside, on a line from its true place."));
}

function draw() {
  const choice = choiceInAddress(), tables = tablesOf(choice);
  for (const menu of menus) {
    const text = (value) => (menu.name === "methods" && value ? METHODS[value][0] : value || "all");
    menu.replaceChildren(...offered(menu.name, choice).map((value) => new Option(text(value), value)));
    menu.value = choice[menu.name] ?? "";
  }
  const selection = board.benchmarks.flatMap((benchmark, number) => (isChosen(benchmark, choice) ? [number] : []));
  const overall = measureOf(choice).meanRanks[selection.join()].map((ranks) => meanRanks(ranks, choice)).filter(Boolean);
  const sections = unique(tables.map(({ benchmark }) => benchmark)).map((number) => {
    const { title, spec, about, trials } = board.benchmarks[number];
    return html("section", { class: "scores" },
      html("h2", {}, `${title}, ${spec}: ${choice.score}`),
      html("p", { class: "note" }, about && `${about}. `, `${trials} ${trials > 1 ? "trials" : "trial"}.`),
      tables.filter(({ benchmark }) => benchmark === number).map((table) => scores(table, choice)));
  });
  if (overall.length) sections.unshift(html("section", { class: "overall" }, html("h2", {}, `Mean rank: ${choice.score}`), overall));
  document.querySelector("main").replaceChildren(...sections);
}

// A choice that is made far down the page should be read from its first table.
function drawFromTop() {
  draw();
  const top = document.querySelector("header").getBoundingClientRect().bottom;
  if (top < 0) scrollBy(0, top);
}

form.addEventListener("change", () => {
  history.pushState(null, "", addressOf(Object.fromEntries(new FormData(form))));
  drawFromTop();
});
addEventListener("hashchange", drawFromTop);
draw();
