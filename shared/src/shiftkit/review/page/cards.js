// Draws the cards, and notes which of them the rater has had a chance to see.
import { $, element } from "./dialog.js";
import { address, outbox } from "./server.js";

// A card counts as seen once its label, and this much of its photo, were on screen for this long.
const VISIBLE_SHARE = 0.6;
const VISIBLE_MS = 250;
const LOOK_EVERY_MS = 50;
const MOST_IN_STRIP = 12;

export const picture = (part, whole = false) => address(`picture/${encodeURIComponent(part.id)}`, { whole });

export function draw(card) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const find = (selector) => node.querySelector(selector);
  const [lead, ...others] = card.parts;
  Object.assign(card, { node, lead });
  node.card = card;
  // The server sends an entry as a list, whose third and fifth are its kind and its label.
  for (const part of card.parts) part.own &&= { kind: part.own[2], label: part.own[4] };
  Object.assign(find(".lead"), { src: picture(lead), alt: `A photo shown as ${lead.label || "unlabelled"}` });
  find(".lead").onerror = () => explainBroken(find(".lead"), find(".problem"));
  find(".label").textContent = lead.label || "No label yet";
  find(".figure").textContent = card.figure;
  find(".title").textContent = card.title;
  for (const part of others.slice(0, MOST_IN_STRIP)) {
    const image = element("img", { src: picture(part), alt: part.caption, loading: "lazy" });
    part.note = element("span");
    find(".strip").append(element("button", { tabIndex: -1, shows: part }, image, part.note));
  }
  if (others.length > MOST_IN_STRIP) {
    find(".strip").append(element("button", { tabIndex: -1, shows: others[MOST_IN_STRIP] }, `+${others.length - MOST_IN_STRIP}`));
  }
  for (const [who, says, figure, differs] of card.lines) {
    const cells = [who, says, figure].map((text) => element("span", {}, text));
    find("ul").append(element("li", { className: differs ? "differs" : "" }, ...cells));
  }
  find(".choices").append(...card.choices.map((label) => element("button", { tabIndex: -1, gives: label }, label)));
  paint(card);
  return node;
}

async function explainBroken(image, place) {
  const reply = await fetch(image.src).then((answer) => answer.json()).catch(() => null);
  place.textContent = reply?.detail ?? "The server does not answer.";
  image.hidden = true;
}

function waitingFor(part) {
  const own = (change) => change.subject === part.id && change.kind !== "pass";
  return outbox.steps.flatMap((step) => step.changes).findLast(own);
}

// The rater's word on a part, with what is still on its way to the server.
export function wordOn(part) {
  const word = waitingFor(part) ?? part.own;
  return word?.kind === "withdrawal" ? null : word;
}

export const labelOf = (part) => wordOn(part)?.label ?? part.label;

export function paint(card) {
  const word = wordOn(card.lead);
  let [state, text] = ["", ""];
  if (word?.label === card.lead.label) [state, text] = ["right", "Right"];
  else if (word) [state, text] = word.label ? ["changed", `→ ${word.label}`] : ["wrong", "Wrong"];
  if (card.parts.some(waitingFor)) {
    [state, text] = outbox.failure ? ["failed", `Not saved ${text}`] : ["pending", `Saving… ${text}`];
  }
  card.node.className = state;
  card.node.querySelector(".badge").textContent = text;
  for (const part of card.parts) {
    if (part.note) part.note.textContent = labelOf(part) === labelOf(card.lead) ? "" : labelOf(part);
  }
}

export function isBroken({ node }) {
  const image = node.querySelector(".lead");
  return image.complete && !image.naturalWidth;
}

function look() {
  const covered = document.hidden || document.querySelector("dialog[open]");
  const top = Math.max(document.querySelector("header").getBoundingClientRect().bottom, 0);
  const bottom = Math.min(document.querySelector("footer").getBoundingClientRect().top, innerHeight);
  // The photo and the label are timed apart, since a short screen may not hold both.
  function wasSeen(node, share) {
    const place = node.getBoundingClientRect();
    const shown = Math.min(place.bottom, bottom) - Math.max(place.top, top);
    const isInSight = !covered && shown >= share * Math.min(place.height, bottom - top) - 1;
    node.visibleSince = isInSight ? (node.visibleSince ?? performance.now()) : null;
    return (node.seen ||= isInSight && performance.now() - node.visibleSince >= VISIBLE_MS);
  }
  for (const { card } of $("grid").children) {
    if (card.seen) continue;
    const image = card.node.querySelector(".lead");
    const photoSeen = image.naturalWidth > 0 && wasSeen(image, VISIBLE_SHARE);
    card.seen = wasSeen(card.node.querySelector(".label"), 1) && photoSeen;
  }
}

setInterval(look, LOOK_EVERY_MS);
