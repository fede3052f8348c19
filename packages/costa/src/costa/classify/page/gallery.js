"use strict";

const PAGE_SIZE = 200;
const CHOICES_SHOWN = 60;
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const work = new Corrections(data);
const selected = new Set();
let views = [];
let view = null;
let cursor = 0; // the position in the view that the keyboard is at
let anchor = 0; // where a range starts

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children); // strings become text, never markup
  return made;
}

const percent = (share) => `${Math.round(100 * share)}%`;
const count = (n) => n.toLocaleString("en");
const photosText = (n) => `${count(n)} ${n === 1 ? "photo" : "photos"}`;
const sureness = (photo) => photo.confidence * (1 - photo.unknown);
const pageOf = (position) => Math.floor(position / PAGE_SIZE);

// Views: the groups of unknowns, then the classes

function buildViews() {
  const found = new Map();
  const add = (id, title, about, more) => found.set(id, { id, title, about, photos: [], ...more });
  for (const [number, title, suggestion] of data.groups) {
    const heading = suggestion ? `${title}: ${suggestion}?` : title;
    add(`group ${number}`, heading, "that look alike", { suggestion, isGroup: true });
  }
  add("unknown", "Other unknowns", "of no class");
  add("empty", "Nothing found", "in which no subject was found");
  for (const name of work.classes()) add(`class ${name}`, readable(name), "least sure first");
  add("changed", "Your changes", "that you moved");
  for (const photo of data.photos) {
    found.get(viewIdOf(photo))?.photos.push(photo);
    if (work.changes.has(photo.item)) found.get("changed").photos.push(photo);
  }
  for (const each of found.values()) {
    if (each.id.startsWith("class ")) each.photos.sort((a, b) => sureness(a) - sureness(b));
  }
  views = [...found.values()].filter((each) => each.photos.length > 0);
}

function viewIdOf(photo) {
  const label = work.labelOf(photo);
  if (label !== UNKNOWN) return `class ${label}`;
  if (photo.empty) return "empty";
  return photo.group ? `group ${photo.group}` : "unknown";
}

function show(id, position = 0) {
  const before = views.findIndex((each) => each.id === id);
  buildViews();
  const neighbour = views[Math.min(Math.max(before, 0), views.length - 1)];
  view = views.find((each) => each.id === id) ?? neighbour;
  if (!view) return;
  cursor = view.id === id ? Math.min(position, view.photos.length - 1) : 0;
  anchor = cursor;
  selected.clear();
  drawViews();
  drawPage();
}

function drawViews() {
  const buttons = views.map((each) => {
    const size = element("span", "", count(each.photos.length));
    const button = element("button", "", element("span", "", each.title), size);
    button.setAttribute("aria-current", each === view);
    button.onclick = () => {
      show(each.id);
      scrollTo(0, 0);
    };
    return button;
  });
  $("views").replaceChildren(...buttons);
  const options = views.map((each) => new Option(`${each.title} (${each.photos.length})`, each.id));
  $("view-menu").replaceChildren(...options);
  $("view-menu").value = view.id;
  $("title").textContent = view.title;
  const comma = view.id.startsWith("class ") ? "," : "";
  $("about").textContent = `${photosText(view.photos.length)}${comma} ${view.about}.`;
  $("name-group").hidden = !view.isGroup;
}

function drawPage() {
  const page = pageOf(cursor);
  const pages = pageOf(view.photos.length - 1) + 1;
  const first = page * PAGE_SIZE;
  const cards = view.photos.slice(first, first + PAGE_SIZE).map((p, i) => card(p, first + i));
  $("grid").replaceChildren(...cards);
  $("page").replaceChildren(...Array.from({ length: pages }, (_, i) => new Option(i + 1, i)));
  $("page").value = page;
  $("pager").hidden = pages === 1;
  $("previous").disabled = page === 0;
  $("next").disabled = page === pages - 1;
  history.replaceState(null, "", `#${first}:${encodeURIComponent(view.id)}`);
  drawSelection();
}

function card(photo, position) {
  const row = (tag, className, ...texts) =>
    element(tag, className, ...texts.map((text) => element("span", "", text)));
  const [, folder, file] = photo.item.match(/^(?:(.*)[\\/])?(.*)$/s);
  const label = work.labelOf(photo);
  const moved = work.changes.has(photo.item);
  let note = percent(label === UNKNOWN ? photo.unknown : photo.confidence);
  if (moved || photo.corrected) note = "yours";
  const made = element("div", moved ? "card moved" : "card");
  if (photo.thumbnail) {
    const image = element("img", "");
    Object.assign(image, { loading: "lazy", src: photo.thumbnail, alt: file, draggable: false });
    const open = element("button", "open", "⤢");
    Object.assign(open, { ariaLabel: "Open large", title: "Open large", tabIndex: -1 });
    open.onclick = (event) => {
      event.stopPropagation();
      openLarge(position);
    };
    made.append(image, open);
  }
  made.append(row("div", "label", readable(label), note));
  photo.guesses.forEach(([name, p], i) => {
    if (name !== label) made.append(row("small", "guess", `${i + 1} ${readable(name)}`, percent(p)));
  });
  made.append(row("div", "file", file), row("small", "folder", `\u200e${folder ?? "."}\u200e`));
  Object.assign(made, { role: "option", title: photo.item });
  made.dataset.position = position;
  made.onclick = (event) => pick(position, event.shiftKey);
  made.ondblclick = () => openLarge(position);
  return made;
}

// Selecting and moving

function drawSelection() {
  for (const each of $("grid").children) {
    const position = Number(each.dataset.position);
    each.setAttribute("aria-selected", selected.has(view.photos[position]));
    each.tabIndex = position === cursor ? 0 : -1;
  }
  const warning = work.kept ? "" : " This browser does not keep them: save before you leave.";
  $("status").textContent =
    `${count(selected.size)} selected, ${count(work.changes.size)} changed.${warning}`;
  $("select-all").textContent = selected.size ? "Select none" : "Select all";
  $("move").disabled = $("to-unknown").disabled = selected.size === 0;
  $("undo").disabled = work.steps.length === 0;
  $("save").disabled = work.changes.size === 0;
}

function pick(position, asRange) {
  const photo = view.photos[position];
  if (asRange) {
    const range = view.photos.slice(Math.min(anchor, position), Math.max(anchor, position) + 1);
    for (const each of range) selected.add(each);
  } else if (!selected.delete(photo)) {
    selected.add(photo);
  }
  if (!asRange) anchor = position;
  goTo(position);
}

function goTo(position) {
  const page = pageOf(cursor);
  cursor = Math.max(0, Math.min(position, view.photos.length - 1));
  if (pageOf(cursor) === page) drawSelection();
  else drawPage();
  $("grid").children[cursor % PAGE_SIZE].focus();
}

function toggleAll() {
  if (selected.size) selected.clear();
  else for (const photo of view.photos) selected.add(photo);
  drawSelection();
}

/** The selection, or for a key with nothing selected, the photo that it is at. */
function chosen() {
  if (selected.size) return [...selected];
  return $("grid").contains(document.activeElement) ? [view.photos[cursor]] : [];
}

function move(photos, label) {
  if (photos.length === 0 || !label) return;
  const moving = new Set(photos);
  cursor = view.photos.findIndex((photo) => moving.has(photo)); // the next photo takes this place
  work.move(photos, label);
  refresh();
}

function refresh() {
  show(view.id, cursor);
  $("grid").children[cursor % PAGE_SIZE].focus({ preventScroll: true });
}

function askForClass(photos, proposal = "") {
  if (photos.length === 0) return;
  const input = $("class-name");
  const finish = (label) => {
    $("chooser").close();
    move(photos, label);
  };
  const drawChoices = () => {
    const typed = nameKey(input.value);
    const guessed = photos[0].guesses.map(([name]) => name);
    const names = [...new Set([...guessed, ...work.classes(), UNKNOWN])];
    const fitting = names.filter((name) => nameKey(name).includes(typed));
    const buttons = fitting.slice(0, CHOICES_SHOWN).map((name) => {
      const button = element("button", "", readable(name));
      return Object.assign(button, { type: "button", onclick: () => finish(name) });
    });
    $("choices").replaceChildren(...buttons);
    const isNew = typed && !names.includes(work.spelled(input.value));
    $("confirm").textContent = isNew ? "Make a new class" : "Move";
    $("confirm").disabled = !typed;
  };
  $("chooser-title").textContent = `Move ${photosText(photos.length)} to`;
  input.value = proposal;
  input.oninput = drawChoices;
  $("chooser").onsubmit = (event) => {
    event.preventDefault();
    finish(work.spelled(input.value));
  };
  drawChoices();
  $("chooser").showModal();
  input.select();
}

function save() {
  const url = URL.createObjectURL(new Blob([work.csv()], { type: "text/csv" }));
  Object.assign(element("a", ""), { href: url, download: "corrections.csv" }).click();
  $("go-on").scrollIntoView({ block: "center" });
}

// One photo, large

function openLarge(position) {
  goTo(position);
  const photo = view.photos[cursor];
  if (!photo.thumbnail) return;
  const image = $("large");
  $("outline").hidden = true;
  image.onload = () => drawOutline(photo.box, image);
  // The original may have moved, or be of a format that this browser cannot show.
  image.onerror = () => Object.assign(image, { onload: null, onerror: null, src: photo.thumbnail });
  image.src = photo.original;
  const parts = [readable(work.labelOf(photo)), photo.item, photo.taken];
  $("caption").textContent = parts.filter(Boolean).join(" · ");
  if (!$("viewer").open) $("viewer").showModal();
}

function drawOutline(box, image) {
  if (!box) return;
  const [left, top, right, bottom] = box.split(" ").map(Number);
  const across = (pixels) => `${(100 * pixels) / image.naturalWidth}%`;
  const down = (pixels) => `${(100 * pixels) / image.naturalHeight}%`;
  Object.assign($("outline").style, {
    left: across(left),
    top: down(top),
    width: across(right - left),
    height: down(bottom - top),
  });
  $("outline").hidden = false;
}

// Keys and buttons

function onKey(event) {
  const inField = event.target.matches("input, select");
  if (!view || inField || $("chooser").open || event.altKey) return;
  const key = event.key.toLowerCase();
  if ((event.ctrlKey || event.metaKey) && !["a", "z"].includes(key)) return;
  const columns = getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
  const onCard = event.target.matches(".card");
  if ($("viewer").open) {
    if (Math.abs(step) !== 1) return;
    openLarge(cursor + step);
  } else if (step && !onCard) goTo(cursor);
  else if (step && event.shiftKey) {
    pick(Math.max(0, Math.min(cursor + step, view.photos.length - 1)), true);
  } else if (step) {
    goTo(cursor + step);
    anchor = cursor;
  } else if (key === " " && onCard) pick(cursor, event.shiftKey);
  else if (key === "enter" && onCard) openLarge(cursor);
  else if (key === "a" || (key === "escape" && selected.size)) toggleAll();
  else if (key === "m") askForClass(chosen());
  else if (key === "u") move(chosen(), UNKNOWN);
  else if (key === "z") $("undo").click();
  else if (/^[1-3]$/.test(key) && onCard) move(chosen(), view.photos[cursor].guesses[key - 1]?.[0]);
  else return;
  event.preventDefault();
}

function turnTo(page) {
  goTo(page * PAGE_SIZE);
  scrollTo(0, 0);
}

document.addEventListener("keydown", onKey);
// Another tab changed the same work.
addEventListener("storage", () => {
  work.load();
  show(view?.id, cursor);
});
$("view-menu").onchange = (event) => show(event.target.value);
$("page").onchange = (event) => turnTo(Number(event.target.value));
$("previous").onclick = () => turnTo(pageOf(cursor) - 1);
$("next").onclick = () => turnTo(pageOf(cursor) + 1);
$("select-all").onclick = toggleAll;
$("name-group").onclick = () => askForClass(view.photos, view.suggestion);
$("move").onclick = () => askForClass(chosen());
$("to-unknown").onclick = () => move(chosen(), UNKNOWN);
$("undo").onclick = () => {
  work.undo();
  refresh();
};
$("save").onclick = save;
$("cancel").onclick = () => $("chooser").close();
$("close").onclick = () => $("viewer").close();
$("earlier").onclick = () => openLarge(cursor - 1);
$("later").onclick = () => openLarge(cursor + 1);

const [, place = 0, viewId = ""] = location.hash.match(/^#(\d+):(.*)/) ?? [];
show(decodeURIComponent(viewId), Number(place));
