// Draws the cards, and notes which of them the rater has had a chance to see.
import { $, element } from "./dialog.js";

const ROLES = {
  first: "Teacher 1",
  second: "Teacher 2",
  "first student": "Student 1",
  "second student": "Student 2",
  student: "Student",
};
// A photo counts as seen once this much of it has been on the screen for this long.
const VISIBLE_SHARE = 0.6;
const VISIBLE_MS = 250;
const LOOK_EVERY_MS = 50;

const percent = (share) => `${Math.round(100 * share)}%`;

export function draw(box, { onRuling }) {
  const node = $("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => node.querySelector(selector);
  box.node = node;
  node.box = box;
  Object.assign(part("img"), { src: `photo/${box.id}`, alt: `A photo shown as ${box.label || "unlabelled"}` });
  part(".label").textContent = box.label || "No label yet";
  part(".year").textContent = box.year;
  part(".title").textContent = part(".title").title = box.title ?? "";

  const line = (texts, properties) => {
    const item = element("li", properties);
    item.append(...texts.map((text) => element("span", { textContent: text })));
    part("ul").append(item);
  };
  if (box.suggested) line(["Suggested", "", box.confidence === null ? "" : percent(box.confidence)]);
  for (const vote of box.votes) {
    const agrees = vote.label === box.label;
    const says = agrees ? "agrees" : (vote.label ?? "unknown");
    line([ROLES[vote.role], says, percent(vote.confidence)], { title: vote.model, className: agrees ? "" : "differs" });
  }
  for (const other of box.raters) {
    const says = other.correct ? (other.deliberate ? "right" : "passed") : (other.correction ?? "wrong");
    line([other.rater, says, ""], { className: other.correct ? "" : "differs" });
  }
  if (box.raters.length) {
    const names = new Set([box.label, ...box.raters.map((other) => other.correction)].filter(Boolean));
    const button = (text, name) => element("button", { textContent: text, onclick: () => onRuling(box, name) });
    part(".rulings").append(...[...names].map((name) => button(`It is ${name}`, name)), button("Just wrong", null));
  }
  paint(box);
  return node;
}

export function paint({ node, verdict }) {
  node.className = verdict ? (verdict.correct ? "right" : "wrong") : "";
  let text = "";
  if (verdict?.correct) text = "Right";
  else if (verdict) text = verdict.correction ? `→ ${verdict.correction}` : "Wrong";
  node.querySelector(".badge").textContent = text;
}

export function isBroken({ node }) {
  const image = node.querySelector("img");
  return image.complete && !image.naturalWidth;
}

function look() {
  const covered = document.hidden || document.querySelector("dialog[open]");
  const top = Math.max(document.querySelector("header").getBoundingClientRect().bottom, 0);
  const bottom = Math.min(document.querySelector("footer").getBoundingClientRect().top, innerHeight);
  for (const { box } of $("grid").children) {
    if (box.seen) continue;
    const image = box.node.querySelector("img");
    const place = image.getBoundingClientRect();
    const shown = Math.min(place.bottom, bottom) - Math.max(place.top, top);
    const visible = !covered && image.naturalWidth > 0 && shown >= VISIBLE_SHARE * Math.min(place.height, bottom - top);
    box.visibleSince = visible ? (box.visibleSince ?? performance.now()) : null;
    box.seen = visible && performance.now() - box.visibleSince >= VISIBLE_MS;
  }
}

setInterval(look, LOOK_EVERY_MS);
