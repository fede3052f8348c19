// The one dialog: it asks for a name, a token or a class.
export const $ = (id) => document.getElementById(id);
const MOST_CHOICES = 200;

// The user's text only ever goes into textContent, never into markup.
export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

let finish = null;

// Resolves to the answer, or to null. `offer` turns what is typed into choices, and marks one.
function ask(question, { value = "", hint = "", type = "text", offer = null } = {}) {
  let choices = [];
  let marked = -1;
  function mark(index) {
    marked = index;
    [...$("choices").children].forEach((node, i) => (node.ariaPressed = i === marked));
    $("choices").children[marked]?.scrollIntoView({ block: "nearest" });
  }
  function update() {
    let first;
    [choices, first] = offer?.($("answer").value.trim()) ?? [[], -1];
    const button = (choice) => element("button", { type: "button", onclick: () => finish(choice) }, choice.text);
    $("choices").replaceChildren(...choices.map(button));
    mark(first);
  }
  $("question").textContent = question;
  $("hint").textContent = hint;
  Object.assign($("answer"), { value, type, oninput: update });
  $("ask").onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && choices.length) mark(Math.min(Math.max(marked + step, 0), choices.length - 1));
    if (step || (event.repeat && event.key === "Enter")) event.preventDefault();
  };
  $("ask").onsubmit = (event) => {
    event.preventDefault();
    const answer = offer ? choices[marked] : $("answer").value.trim();
    if (answer) finish(answer);
  };
  $("ask").showModal();
  update();
  $("answer").select();
  return new Promise((resolve) => {
    finish = (answer) => {
      $("ask").close();
      resolve(answer);
    };
  });
}

export const askText = (question, options) => ask(question, options);

export async function insist(question, options) {
  return (await ask(question, options)) ?? insist(question, options);
}

const key = (name) => name.normalize().toLowerCase().replace(/[\s_-]+/g, "");

// Resolves to { label, isNew }. A new name is never marked at first, so that a typo makes no class.
// With `old`, it asks for that class's new name, which may differ from it only in case.
export function askClass(question, labels, old = null) {
  function offer(typed) {
    const found = labels.filter((label) => label !== old && key(label).includes(key(typed)));
    const exact = found.findIndex((label) => key(label) === key(typed));
    if (exact > 0) found.unshift(...found.splice(exact, 1));
    const choices = found.slice(0, MOST_CHOICES).map((label) => ({ label, text: old ? `Merge into ${label}` : label }));
    if (typed && exact < 0 && typed !== old) {
      choices.push({ label: typed, isNew: true, text: `${old ? "Rename to" : "Add"} "${typed}"` });
    }
    return [choices, typed && !old && (exact >= 0 || found.length === 1) ? 0 : -1];
  }
  const hint = "Type part of a name. Choose with a click, or with the arrows and Enter.";
  return ask(question, { offer, hint: old ? `${hint} A merge cannot be undone.` : hint });
}

$("cancel").onclick = $("ask").oncancel = () => finish(null);

// A double click is one press. Its second click would hit a dialog that the first has opened, or
// the card behind one that the first has closed. Only the buttons that step may be hit in a row.
let firstClicked = null;
function ignoreSecondClick(event) {
  if (event.detail === 1) firstClicked = event.target;
  const repeats = event.target === firstClicked && event.target.closest("#undo, #back, #skip, #earlier, #later");
  if (event.detail < 2 || repeats) return;
  event.preventDefault();
  event.stopPropagation();
}
document.addEventListener("click", ignoreSecondClick, { capture: true });
