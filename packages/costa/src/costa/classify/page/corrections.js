"use strict";

const UNKNOWN = "unknown";
const UNDO_STEPS = 50;

/** The user's changes to the labels: kept in the browser, undone step by step, saved as CSV. */
class Corrections {
  constructor(data) {
    this.photos = data.photos;
    this.listed = data.classes;
    this.storageKey = `costa-gallery-${data.key}`;
    this.byItem = new Map(this.photos.map((photo) => [photo.item, photo]));
    this.kept = true;
    this.load();
  }

  labelOf(photo) {
    return this.changes.get(photo.item) ?? photo.label;
  }

  classes() {
    const names = new Set([...this.listed, ...this.changes.values()]);
    names.delete(UNKNOWN);
    return [...names];
  }

  /** The class that `typed` is a spelling of, as costa itself would read it. */
  spelled(typed) {
    const clean = typed.normalize("NFC").trim().replace(/\s+/g, " ");
    return [UNKNOWN, ...this.classes()].find((name) => nameKey(name) === nameKey(clean)) ?? clean;
  }

  move(photos, label) {
    const moving = photos.filter((photo) => this.labelOf(photo) !== label);
    if (moving.length === 0) return;
    this.steps.push(moving.map((photo) => [photo.item, this.labelOf(photo)]));
    this.steps = this.steps.slice(-UNDO_STEPS);
    for (const photo of moving) this.set(photo.item, label);
    this.store();
  }

  undo() {
    for (const [item, label] of this.steps.pop() ?? []) this.set(item, label);
    this.store();
  }

  set(item, label) {
    if (label === this.byItem.get(item).label) this.changes.delete(item);
    else this.changes.set(item, label);
  }

  /** Earlier corrections are written again, so that each file replaces the last. */
  csv() {
    const rows = this.photos
      .filter((photo) => photo.corrected || this.changes.has(photo.item))
      .map((photo) => [photo.item, this.labelOf(photo), photo.box]);
    const lines = [["item", "label", "box"], ...rows].map((row) => row.map(cell).join(","));
    return `\ufeff${lines.join("\r\n")}\r\n`;
  }

  load() {
    this.changes = new Map();
    this.steps = [];
    let saved = null;
    try {
      saved = JSON.parse(localStorage.getItem(this.storageKey));
    } catch {
      this.kept = false;
    }
    if (!saved) return;
    // The page may have been written anew. A change stays until a run has learned it or another.
    // Cameras reuse names, so it is for the photo of the same content only.
    for (const [item, key, from, to] of saved.changes) {
      const photo = this.byItem.get(item);
      if (photo?.key === key && (photo.label === from || !photo.corrected)) this.set(item, to);
    }
    if (this.changes.size > 0 && this.changes.size === saved.changes.length) {
      this.steps = saved.steps.filter((step) => step.every(([item]) => this.byItem.has(item)));
    }
  }

  store() {
    const changes = [...this.changes].map(([item, to]) => {
      const photo = this.byItem.get(item);
      return [item, photo.key, photo.label, to];
    });
    // Where there is no room for the steps to undo, the changes themselves may still fit.
    this.kept = [this.steps, []].some((steps) => {
      try {
        localStorage.setItem(this.storageKey, JSON.stringify({ changes, steps }));
        return true;
      } catch {
        return false;
      }
    });
  }
}

function readable(name) {
  return name.replace(/^\d+\.(?=\D)/, "").replaceAll("_", " ").trim();
}

function nameKey(name) {
  return readable(name).toLowerCase();
}

/** Text that a spreadsheet would run gets an apostrophe, which costa's reader takes off. */
function cell(text) {
  const isNumber = /^[-+](\d+[.,]?\d*|[.,]\d+)$/.test(text);
  const guarded = /^'*[=+\-@\t\r]./s.test(text) && !isNumber ? `'${text}` : text;
  return `"${guarded.replaceAll('"', '""')}"`;
}
