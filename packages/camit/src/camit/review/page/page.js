// Text from the catalogue only ever goes into textContent, never into markup.
const $ = (id) => document.getElementById(id);
const ROLES = { first: "Teacher 1", second: "Teacher 2", "first student": "Student 1", "second student": "Student 2", student: "Student" };
const TASKS = {
  cell: "Flag every photo that is not of this class.",
  audit: "A random sample, the same for every rater. Flag every photo whose label is wrong.",
  doubt: "The labels that the models doubt most come first. Flag every photo whose label is wrong.",
};

let rater = localStorage.getItem("rater");
let view = { queue: "cell" }; // with label, year and number
let page = { boxes: [], number: 0, pages: 0 };
let overview;
let history = [];
let turn = Promise.resolve();

// Actions run one after another, so that quick keys reach the server in order.
function act(action) {
  turn = turn.then(action).catch((error) => tell(`Not saved: ${error.message}`, true));
}

function tell(text, failed = false) {
  $("saved").textContent = text;
  $("saved").className = failed ? "push failed" : "push";
}

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const reply = await fetch(path, options).catch(() => {
    throw new Error("the server does not answer.");
  });
  if (reply.status === 401) {
    await call("api/login", { token: await insist("The server's token", { type: "password" }) });
    return path === "api/login" ? null : call(path, body);
  }
  const data = await reply.json().catch(() => null);
  if (!reply.ok) throw new Error(typeof data?.detail === "string" ? data.detail : `error ${reply.status}.`);
  return data;
}

function ask(question, { value = "", hint = "", type = "text", list = "" } = {}) {
  $("question").textContent = question;
  $("hint").textContent = hint;
  Object.assign($("answer"), { value, type }).setAttribute("list", list);
  $("ask").returnValue = "";
  $("ask").showModal();
  $("answer").select();
  return new Promise((resolve) => {
    $("ask").onclose = () => resolve($("ask").returnValue ? $("answer").value.trim() : "");
  });
}

async function insist(question, options) {
  return (await ask(question, options)) || insist(question, options);
}

async function refresh() {
  overview = await call(`api/progress?${new URLSearchParams({ rater })}`);
  const cells = (overview.cells = overview.cells.map(([label, year, size, done]) => ({ label, year, size, done, open: done < size })));
  if (view.label === undefined) {
    const { label, year } = cells.find((cell) => cell.open) ?? cells[0];
    Object.assign(view, { label, year });
  }
  const finished = cells.filter((cell) => !cell.open).length;
  const open = new Set(cells.filter((cell) => cell.open).map((cell) => cell.label));
  const labels = [...new Set(cells.map((cell) => cell.label))];
  const years = cells.filter((cell) => cell.label === view.label);
  Object.assign($("progress"), { max: cells.length, value: finished });
  $("tally").textContent = `${finished} of ${cells.length} cells, ${cells.reduce((sum, cell) => sum + cell.done, 0).toLocaleString()} photos`;
  $("dataset").textContent = overview.dataset;
  $("rater").textContent = rater;
  $("label").replaceChildren(...labels.map((name) => new Option(open.has(name) ? name : `${name} ✓`, name, false, name === view.label)));
  $("year").replaceChildren(...years.map((c) => new Option(`${c.year} (${c.open ? `${c.done}/${c.size}` : "✓"})`, c.year, false, c.year === view.year)));
  $("classes").replaceChildren(...overview.classes.map((name) => new Option(name, name)));
}

async function show(changes = {}) {
  view = { ...view, number: undefined, ...changes };
  await refresh();
  const asked = Object.entries({ rater, ...view }).filter(([, value]) => value !== undefined);
  page = await call(`api/page?${new URLSearchParams(asked)}`);
  view.number = page.number;
  for (const button of $("queues").children) button.ariaPressed = button.dataset.queue === view.queue;
  $("pickers").hidden = view.queue !== "cell";
  $("task").textContent = page.pages
    ? `Page ${page.number + 1} of ${page.pages.toLocaleString()}. ${TASKS[view.queue]}`
    : "No model has voted yet. Run camit students, and start this server again.";
  $("grid").replaceChildren(...page.boxes.map(card));
  $("grid").firstElementChild?.focus({ preventScroll: true });
  $("undo").disabled = !history.length;
  scrollTo(0, 0);
}

function card(box) {
  const node = (box.node = $("card").content.firstElementChild.cloneNode(true));
  const part = (selector) => node.querySelector(selector);
  node.box = box;
  Object.assign(part("img"), { src: `photo/${box.id}`, alt: `A photo labelled ${box.label}` });
  part(".label").textContent = box.label;
  part(".year").textContent = box.year;
  part(".title").textContent = part(".title").title = box.title ?? "";
  for (const vote of box.votes) {
    const line = Object.assign(document.createElement("li"), { title: vote.model, className: vote.label === box.label ? "" : "differs" });
    for (const text of [ROLES[vote.role], vote.label === box.label ? "agrees" : (vote.label ?? "unknown"), `${Math.round(100 * vote.confidence)}%`]) {
      line.append(Object.assign(document.createElement("span"), { textContent: text }));
    }
    part("ul").append(line);
  }
  node.onclick = ({ target }) => (target.matches(".correct") ? correct : target.matches(".whole") ? zoom : flag)(box);
  paint(box);
  return node;
}

function paint({ node, verdict }) {
  node.className = verdict ? (verdict.correct ? "right" : "wrong") : "";
  node.querySelector(".badge").textContent = !verdict ? "" : verdict.correct ? "Right" : verdict.correction ? `→ ${verdict.correction}` : "Wrong";
}

function send(changes) {
  const verdicts = changes.map(([box, verdict]) => ({ box: box.id, shown: box.label, correct: null, ...verdict }));
  return call("api/verdicts", { rater, verdicts });
}

// A card changes only once the server has its verdict.
async function save(changes) {
  tell("Saving…");
  await send(changes);
  history.push({ view: { ...view }, before: changes.map(([box]) => [box, box.verdict]) });
  for (const [box, verdict] of changes) paint(Object.assign(box, { verdict }));
  $("undo").disabled = false;
  tell("Saved");
}

function flag(box) {
  act(() => {
    const { correct = true, queue = null } = box.verdict ?? {};
    // Unflagged, a photo on a finished page is right; on any other it is not judged yet.
    return save([[box, correct || queue ? { correct: !correct, queue } : null]]);
  });
}

function correct(box) {
  act(async () => {
    const other = box.votes.find((vote) => vote.label && vote.label !== box.label);
    const value = box.verdict?.correction ?? other?.label ?? "";
    const typed = await ask(`It is labelled ${box.label}. What is it?`, { value, list: "classes", hint: "Part of a name is enough if only one class has it. Esc cancels." });
    if (!typed) return;
    const matches = overview.classes.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
    const name = matches.find((match) => match.length === typed.length) ?? (matches.length === 1 ? matches[0] : typed);
    if (!overview.classes.includes(name) && !confirm(`Add the new class "${name}"?`)) return;
    const same = name === box.label;
    await save([[box, { correct: same, correction: same ? null : name, queue: box.verdict?.queue }]]);
  });
}

function zoom(box) {
  $("zoom").firstElementChild.src = `photo/${box.id}?whole=true`;
  $("zoom").showModal();
}

function move(step) {
  const number = page.number + step;
  if (number >= 0 && number < page.pages) return show({ number });
  if (view.queue !== "cell") return show({ number: page.number });
  const cells = overview.cells;
  const here = cells.findIndex((cell) => cell.label === view.label && cell.year === view.year);
  const { label, year } = cells.at((here + step) % cells.length);
  return show({ label, year });
}

const actions = {
  async next() {
    // A photo that did not load has not been seen, and so is not passed as right.
    const seen = page.boxes.filter((box) => box.verdict || box.node.querySelector("img").naturalWidth);
    if (page.boxes.some((box) => !box.node.querySelector("img").complete)) return tell("The photos are still loading.");
    await save(seen.map((box) => [box, { correct: true, ...box.verdict, queue: box.verdict?.queue === "audit" ? "audit" : view.queue }]));
    await move(1);
  },
  skip: () => move(1),
  back: () => move(-1),
  async undo() {
    if (!history.length) return;
    const { view: then, before } = history.at(-1);
    await send(before);
    history.pop();
    await show(then);
    page.boxes.find((box) => box.id === before[0]?.[0].id)?.node.focus();
    tell("Undone");
  },
  async rater() {
    const hint = "Use the same name each time. Raters do not see each other's verdicts.";
    rater = rater ? (await ask("Your name", { value: rater, hint })) || rater : await insist("Your name", { hint });
    localStorage.setItem("rater", rater);
    history = [];
    await show();
  },
};

for (const [id, action] of Object.entries(actions)) $(id).onclick = () => act(action);
for (const button of $("queues").children) button.onclick = () => act(() => show({ queue: button.dataset.queue }));
$("year").onchange = ({ target: { value } }) => act(() => show({ year: Number(value) }));
$("label").onchange = ({ target: { value } }) => {
  const own = overview.cells.filter((cell) => cell.label === value);
  act(() => show({ label: value, year: (own.find((cell) => cell.open) ?? own[0]).year }));
};
$("zoom").onclick = () => $("zoom").close();

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if ($("zoom").open && key === "z") return $("zoom").close();
  if ($("ask").open || $("zoom").open || event.target.matches("select") || event.altKey) return;
  const chord = event.ctrlKey || event.metaKey;
  const action = chord ? { z: "undo" }[key] : { n: "next", s: "skip", b: "back", u: "undo" }[key];
  const cards = [...$("grid").children];
  const here = event.target.closest("article");
  const across = getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -across, arrowdown: across }[key];
  const onCard = { enter: flag, " ": flag, x: flag, c: correct, z: zoom }[key];
  if (action) event.repeat || act(actions[action]);
  else if (chord) return;
  else if (step) (here ? cards[cards.indexOf(here) + step] : cards[0])?.focus();
  else if (here && onCard) event.repeat || onCard(here.box);
  else return;
  event.preventDefault();
};

act(rater ? show : actions.rater);
