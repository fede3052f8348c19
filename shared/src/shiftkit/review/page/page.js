import { draw, isBroken, labelOf, paint, picture, wordOn } from "./cards.js";
import { $, askClass, askText, element, insist } from "./dialog.js";
import { call, outbox, source } from "./server.js";

const PAGE = 24;
const POLL_MS = 400;

let rater = localStorage.getItem("rater") || source.default_rater;
let overview;
let page = { cards: [], start: 0, queue: null };
let zoomed = null; // the card and the part in the large view
let polling;
let turn = Promise.resolve();

function tell(text, failed = false) {
  if (outbox.failure) [text, failed] = [`Not saved: ${outbox.failure}`, true];
  $("saved").textContent = text;
  $("saved").className = failed ? "push failed" : "push";
  $("retry").hidden = $("discard").hidden = !outbox.failure;
}

// What leaves the page waits for every save, and does not happen after a failure.
function afterSaving(action) {
  turn = turn.then(async () => (await outbox.send()) && action()).catch((error) => tell(error.message, true));
}

outbox.onChange = (saved, note) => {
  for (const change of saved?.changes ?? []) {
    const part = page.cards.flatMap((card) => card.parts).find(({ id }) => id === change.subject);
    if (!part) continue;
    if (change.kind !== "pass" || part.own?.kind !== "verdict") part.own = change;
    part.isJudged = change.kind !== "withdrawal";
  }
  if (saved?.is_new) overview?.classes.push(saved.changes[0].label);
  page.cards.forEach(paint);
  if (zoomed) showLarge();
  if (outbox.steps.length) tell("Saving…");
  else if (saved) refresh().catch((error) => tell(error.message, true));
  if (saved && (note || !outbox.steps.length)) tell(`Saved. ${note}`, Boolean(note));
};

async function refresh() {
  overview = await call("overview", { rater });
  const now = overview.queues.find(({ key }) => key === page.queue?.key) ?? page.queue;
  const tabs = Map.groupBy(overview.queues.filter((queue) => queue.size || queue.key === now?.key), (queue) => queue.tab);
  const tab = ([text, queues]) => {
    const first = queues.find((queue) => queue.left) ?? queues[0];
    return element("button", { ariaPressed: text === now?.tab, onclick: () => afterSaving(() => show(first.key)) }, text);
  };
  const option = ({ key, title, size, left }) => new Option(`${title} (${left ? `${left} of ${size} left` : `${size} ✓`})`, key, false, key === now.key);
  $("tabs").replaceChildren(...[...tabs].map(tab));
  $("menu").hidden = !now?.title;
  if (now?.title && document.activeElement !== $("menu")) $("menu").replaceChildren(...(tabs.get(now.tab) ?? []).map(option));
  for (const [id, text] of Object.entries({ name: overview.name, rater, status: overview.status, act: overview.action })) {
    Object.assign($(id), { textContent: text, hidden: !text });
  }
  if (now) {
    Object.assign($("progress"), { max: now.size || 1, value: now.size - now.left });
    $("tally").textContent = `${now.left.toLocaleString()} of ${now.size.toLocaleString()} left`;
    $("task").textContent = now.left || now.keeps_done ? now.task : `This queue is finished. ${now.task}`;
  }
  clearTimeout(polling);
  if (overview.busy) polling = setTimeout(() => refresh().catch(() => {}), POLL_MS);
}

async function show(key, start = 0) {
  await refresh();
  const { queues } = overview;
  const queue = queues.find((one) => one.key === key) ?? queues.find((one) => one.left) ?? queues.find((one) => one.size) ?? queues[0];
  if (queue.key !== key) start = 0;
  const found = await call("cards", { rater, queue: queue.key, start });
  if (start && !found.cards.length) return show(queue.key);
  page = { ...found, queue, start };
  history.replaceState(null, "", `#${new URLSearchParams({ queue: queue.key, start })}`);
  $("next").hidden = $("all").hidden = !queue.can_pass;
  $("rename").hidden = !queue.label;
  $("grid").replaceChildren(...page.cards.map(draw));
  $("grid").firstElementChild?.focus({ preventScroll: true });
  scrollTo(0, 0);
  await refresh();
}

// The next page or the one before. Cards that are done may have left the queue meanwhile.
function move(step) {
  const { queue, cards, start } = page;
  const stay = cards.filter(({ lead }) => !lead.isJudged || (queue.keeps_done && labelOf(lead) === lead.label));
  const beyond = step > 0 ? cards.length < PAGE : !start;
  const siblings = overview.queues.filter((one) => one.size && one.tab === queue.tab).map((one) => one.key);
  if (beyond && siblings.length > 1) return show(siblings.at((siblings.indexOf(queue.key) + step) % siblings.length));
  return show(queue.key, step > 0 ? start + stay.length : Math.max(start - PAGE, 0));
}

function send(parts, kind, label, isNew = false) {
  if (outbox.failure || !parts.length) return tell("");
  const changes = parts.map((part) => ({ subject: part.id, shown: part.shown, kind, label: label(part) }));
  outbox.add({ rater, queue: page.queue.key, since: page.since, changes, is_new: isNew });
}

// A frame or a box that the rater has given a label of its own keeps it.
const together = (card) => card.parts.filter((part) => !wordOn(part) || labelOf(part) === labelOf(card.lead));

function give(cards, { label, isNew }) {
  const parts = (card) => (source.for_all_parts.includes(label) ? card.parts : together(card).filter((part) => part.follows));
  send(cards.flatMap(parts), "verdict", () => label, isNew);
}

// To say that a card is right says nothing of the parts that have another label.
const agreeing = (card) => together(card).filter((part) => part.label === card.lead.label);

function confirm(card) {
  if (card.lead.label) send(agreeing(card), "verdict", (part) => part.label);
}

// A click must not erase a class that someone gave, so on such a card it asks for one.
function flag(card) {
  const word = wordOn(card.lead);
  if (!source.can_flag || card.lead.label !== card.lead.shown || !card.lead.label || (word?.label && word.label !== card.lead.label)) return change([card]);
  send([card.lead], word && !word.label && page.queue.can_pass ? "withdrawal" : "verdict", () => null);
}

function labels() {
  const waiting = outbox.steps.filter((step) => step.is_new).map((step) => step.changes[0].label);
  return [...new Set([...overview.classes, ...waiting, ...overview.others])];
}

async function change(cards) {
  const shown = cards.length === 1 && labelOf(cards[0].lead);
  const question = cards.length > 1 ? `What are these ${cards.length}?` : shown ? `It is shown as ${shown}. What is it?` : "What is it?";
  const answer = cards.length && (await askClass(question, labels()));
  if (answer) give(cards, answer);
}

// What counts is what had been seen when the button was pressed, on the page that it was pressed on.
function passTheRest() {
  const pressedOn = page;
  if (!page.queue.can_pass || page.isLeaving || outbox.failure) return;
  const passed = page.cards.filter((card) => card.lead.label && (card.seen || wordOn(card.lead)));
  const unseen = page.cards.filter((card) => !card.seen && !wordOn(card.lead) && !isBroken(card));
  // A part that was given another label is not passed, but an audit must know that its page is done.
  send(passed.flatMap(agreeing), "pass", (part) => part.label);
  page.isLeaving = true;
  afterSaving(() => {
    if (page !== pressedOn) return;
    if (!unseen.length) return move(1);
    tell(`${unseen.length} more on this page are not seen yet.`);
    unseen[0].node.scrollIntoView({ block: "start" });
    unseen[0].node.focus({ preventScroll: true });
  });
  turn.then(() => (pressedOn.isLeaving = false));
}

async function undo() {
  const { queue, subject } = await call("undo", {}, { rater });
  await show(queue, queue === page.queue.key ? page.start : 0);
  page.cards.find((card) => card.parts.some(({ id }) => id === subject))?.node.focus();
  tell("Undone.");
}

async function rename() {
  const old = page.queue.label;
  const answer = await askClass(`What should ${old} be called?`, labels(), old);
  if (!answer) return;
  await call("rename", {}, { old, new: answer.label });
  await refresh();
  await show(overview.queues.find((queue) => queue.label === answer.label)?.key);
  tell(`${old} is now ${answer.label}.`);
}

async function changeRater() {
  const hint = "Use the same name each time. Raters see each other's verdicts only in a dispute.";
  const name = await (rater ? askText : insist)("Your name", { value: rater, hint });
  if (name) localStorage.setItem("rater", (rater = name));
  if (name && page.queue) await show(page.queue.key);
}

function showLarge(card = zoomed.card, index = zoomed?.index ?? 0) {
  zoomed = { card, index: (index + card.parts.length) % card.parts.length };
  const part = card.parts[zoomed.index];
  if ($("large").getAttribute("src") !== picture(part, true)) $("large").removeAttribute("src");
  $("large").src = picture(part, true);
  const place = card.parts.length > 1 && `${zoomed.index + 1} of ${card.parts.length}`;
  $("caption").textContent = [labelOf(part), place, part.caption].filter(Boolean).join(" · ");
  $("earlier").hidden = $("later").hidden = !place;
  if (!$("zoom").open) $("zoom").showModal();
}

async function changeLarge() {
  const part = zoomed.card.parts[zoomed.index];
  const answer = await askClass("What is this one?", labels());
  if (answer) send([part], "verdict", () => answer.label, answer.isNew);
}

function resume(steps) {
  Object.assign(outbox, { failure: null, steps });
  tell("");
  afterSaving(() => steps.length || show(page.queue?.key, page.start));
}

const commands = {
  next: passTheRest,
  skip: () => afterSaving(() => move(1)),
  back: () => afterSaving(() => move(-1)),
  undo: () => afterSaving(undo),
  rater: () => afterSaving(changeRater),
  rename: () => afterSaving(rename),
  act: () => afterSaving(async () => tell("Writing…") ?? tell(await call("action", {}, {}))),
  all: () => change(page.cards.filter((card) => !wordOn(card.lead))),
  retry: () => resume(outbox.steps),
  discard: () => resume([]),
  earlier: () => showLarge(zoomed.card, zoomed.index - 1),
  later: () => showLarge(zoomed.card, zoomed.index + 1),
  relabel: changeLarge,
  close: () => $("zoom").close(),
};
for (const [id, command] of Object.entries(commands)) $(id).onclick = command;
$("zoom").onclose = () => (zoomed = null);
$("large").onerror = () => ($("caption").textContent = "This photo cannot be shown. Load the page again.");
$("menu").onchange = ({ target: { value } }) => afterSaving(() => show(value));
$("flagging").hidden = !source.can_flag;
$("grid").onclick = ({ target }) => {
  const [card, button] = [target.closest("article")?.card, target.closest("button")];
  if (!card) return;
  if (button?.gives) give([card], { label: button.gives });
  else if (button?.matches(".correct")) change([card]);
  else if (button) showLarge(card, Math.max(card.parts.indexOf(button.shows), 0));
  else flag(card);
};

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  const chord = event.ctrlKey || event.metaKey;
  if ($("ask").open || event.target.matches("select, input") || event.altKey) return;
  const card = event.target.matches("article") && event.target.card;
  const across = getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -across, arrowdown: across }[key];
  const choice = card?.choices?.[key - 1];
  let act;
  if (zoomed) act = !chord && commands[{ arrowleft: "earlier", arrowright: "later", c: "relabel", z: "close" }[key]];
  else if (chord) act = key === "z" && commands.undo;
  else if (step) act = () => page.cards[card ? page.cards.indexOf(card) + step : 0]?.node.focus();
  else if (choice) act = () => give([card], { label: choice });
  else {
    const onCard = { enter: flag, " ": flag, r: confirm, c: () => change([card]), z: () => showLarge(card, 0) }[key];
    act = card && onCard ? () => onCard(card) : commands[{ n: "next", s: "skip", b: "back", u: "undo" }[key]];
  }
  if (!act) return;
  event.preventDefault();
  if (step || !event.repeat) act(); // a key that is held down only ever moves
};

const place = new URLSearchParams(location.hash.slice(1));
if (!rater) await changeRater();
await outbox.send();
await show(place.get("queue"), Number(place.get("start"))).catch((error) => tell(error.message, true));
