// The one dialog: it asks for a name, a token or a class.
export const $ = (id) => document.getElementById(id);
export const NONE = "none of these";
const MOST_CHOICES = 12;

// Text from the catalogue only ever goes into textContent, never into markup.
export function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Resolves to the answer, or to "" if the dialog is cancelled.
function ask(question, { value = "", hint = "", type = "text", cancel = true, onInput = null } = {}) {
  $("question").textContent = question;
  $("hint").textContent = hint;
  $("classes").replaceChildren();
  $("cancel").hidden = !cancel;
  Object.assign($("answer"), { value, type, oninput: onInput });
  onInput?.();
  $("ask").returnValue = "";
  $("ask").showModal();
  $("answer").select();
  return new Promise((resolve) => {
    $("ask").onclose = () => resolve($("ask").returnValue ? $("answer").value.trim() : "");
  });
}

export async function insist(question, options) {
  return (await ask(question, { ...options, cancel: false })) || insist(question, options);
}

export function askName(current) {
  const hint = "Use the same name each time. Raters see each other's verdicts only in a dispute.";
  return current ? ask("Your name", { value: current, hint }) : insist("Your name", { hint });
}

const key = (name) => name.normalize().toLowerCase().replace(/[\s_-]+/g, "");

// Resolves to a class, which may be a new one, or to "" if the dialog is cancelled.
export async function askClass(question, known, value) {
  const classes = [...known, NONE];
  const matches = (typed) => {
    const found = known.filter((name) => key(name).includes(key(typed)));
    return key(typed).startsWith("none") && key(NONE).startsWith(key(typed)) ? [...found, NONE] : found;
  };
  const meant = (typed) => {
    const found = matches(typed);
    return found.find((name) => key(name) === key(typed)) ?? (found.length === 1 ? found[0] : typed);
  };
  let chosen = null;
  const choice = (text, name) =>
    element("button", {
      type: "button",
      textContent: text,
      onclick() {
        chosen = name;
        $("ask").close("ok");
      },
    });

  function onInput() {
    const typed = $("answer").value.trim();
    const offered = matches(typed === value ? "" : typed).filter((name) => name !== NONE);
    const choices = [...offered.slice(0, MOST_CHOICES), NONE].map((name) => choice(name, name));
    const isNew = typed && !classes.some((name) => key(name) === key(typed));
    if (isNew) choices.push(choice(`Add "${typed}"`, typed));
    $("classes").replaceChildren(...choices);
    if (!typed) $("hint").textContent = "Choose one, or type part of a name.";
    else if (classes.includes(meant(typed))) $("hint").textContent = `OK takes ${meant(typed)}.`;
    else $("hint").textContent = `OK adds the new class "${typed}".`;
  }

  const typed = await ask(question, { value, onInput });
  return chosen ?? (typed && meant(typed));
}

$("cancel").onclick = () => $("ask").close("");
