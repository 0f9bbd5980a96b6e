// Renaming topics. The browser keeps each new name until the report is written again with it.
//
// An edit is { name, previous, isSaved, isUndone }, where `previous` is the name that the report had.
// Each topic has a key of its own, so two tabs never write over each other's other topics.
const builtNames = topics.map((topic) => topic.name),
  edits = new Map();
const keyOf = (topic) => `ppl-topics name ${data.key} ${topic.number}`;
let isRemembered = true,
  finishRenaming = null;

function setEdit(topic, edit) {
  edits.set(topic, edit);
  if (!remember(keyOf(topic), edit)) isRemembered = false;
}

// A saved name is settled once the report has any other than the one that it replaced.
const isOpen = (topic, edit = edits.get(topic)) =>
  typeof edit?.name === "string" &&
  edit.name !== builtNames[topic.number] &&
  !(edit.isSaved && edit.previous !== builtNames[topic.number]);
const renamed = () => topics.filter((topic) => isOpen(topic) && !edits.get(topic).isUndone);
const undone = () => topics.filter((topic) => isOpen(topic) && edits.get(topic).isUndone);

function applyEdits() {
  const changed = new Set(renamed());
  for (const topic of topics) {
    const edit = changed.has(topic) && edits.get(topic);
    topic.name = edit ? edit.name : builtNames[topic.number];
    topic.isUnsaved = Boolean(edit) && !edit.isSaved;
  }
}

function amend(chosenTopics, change) {
  for (const topic of chosenTopics) setEdit(topic, change && { ...edits.get(topic), ...change });
  applyEdits();
  showNames();
}

function recallEdits() {
  if (isRemembered) for (const topic of topics) edits.set(topic, recalled(keyOf(topic)));
  applyEdits();
}

function rename(topic, text) {
  const name = text.replace(/[\s\p{Cc}]+/gu, " ").trim() || topic.automatic,
    previous = builtNames[topic.number];
  if (name === topic.name) return;
  setEdit(topic, name === previous ? { ...edits.get(topic), isUndone: true } : { name, previous });
  applyEdits();
}

// Only what changed is saved, so that the file resets nobody else's names.
function saveNames() {
  recallEdits();
  const rows = renamed().map((topic) => ({
    topic: topic.number,
    name: topic.name === topic.automatic ? "" : topic.name,
    previous_name: builtNames[topic.number],
  }));
  saveTable("names", rows);
  for (const topic of renamed())
    setEdit(topic, { name: topic.name, previous: builtNames[topic.number], isSaved: true });
  amend([]);
}

function editRow(topic) {
  const built = builtNames[topic.number],
    isOvertaken = edits.get(topic).previous !== built;
  return html(
    "li",
    {},
    topicName(topic),
    html(
      "span",
      { class: "note" },
      `${topic.isUnsaved ? "not saved" : "saved"}; the report ${isOvertaken ? "now " : ""}has `,
      html("bdi", {}, `“${built}”`),
    ),
    button("Undo", () => amend([topic], { isUndone: true }), {
      class: "rename",
      "aria-label": `Undo the name of topic ${topic.number}`,
    }),
  );
}

function showNames() {
  for (const element of document.querySelectorAll("[data-name]")) {
    const topic = topics[element.dataset.name] ?? NO_TOPIC;
    element.textContent = topic.name;
    element.classList.toggle("unsaved", Boolean(topic.isUnsaved));
  }
  const changed = renamed(),
    unsaved = changed.filter((topic) => topic.isUnsaved).length,
    hadFocus = byId("renamed").contains(document.activeElement);
  byId("renamed").hidden = !changed.length && !undone().length;
  byId("changed").hidden = !changed.length;
  byId("undone").hidden = !undone().length;
  byId("renamed-count").textContent =
    `${counted(changed.length, "topic")} renamed, ` +
    (unsaved ? `${number(unsaved)} not saved` : "saved to a file but not yet in the report");
  byId("undone-count").textContent = `${counted(undone().length, "name")} undone.`;
  byId("forgetful").hidden = isRemembered;
  refill(byId("edits"), changed.map(editRow));
  if (hadFocus && !document.activeElement?.closest("#renamed > :not([hidden])"))
    byId(undone().length ? "restore-names" : "save-names").focus();
  redraw();
}

// The box loses the focus as the mouse goes down. If the page moved then, the click would miss.
let isMouseDown = false,
  afterClick = [];
function mouseReleased() {
  isMouseDown = false;
  for (const action of afterClick) setTimeout(action);
  afterClick = [];
}

function startRenaming(topic, opener) {
  const name = opener.previousElementSibling;
  const box = html("input", {
    class: "naming",
    maxlength: 200,
    value: topic.name,
    placeholder: topic.automatic,
    dir: "auto",
    "aria-label": `Name of topic ${topic.number}`,
  });
  const close = () => {
    box.remove();
    name.hidden = opener.hidden = false;
    showNames();
  };
  const finish = () => {
    finishRenaming = box.onblur = null;
    if (box.value !== box.defaultValue) rename(topic, box.value);
    if (isMouseDown) afterClick.push(close);
    else close();
  };
  box.onkeydown = (event) => {
    event.stopPropagation();
    if (event.isComposing || !["Enter", "Escape", "Tab"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") box.value = box.defaultValue;
    finishRenaming?.();
    opener.focus();
  };
  finishRenaming?.();
  name.hidden = opener.hidden = true;
  name.after(box);
  box.focus();
  box.select();
  finishRenaming = box.onblur = finish;
}

const renameButton = (topic) =>
  button("Rename", (event) => startRenaming(topic, event.currentTarget), {
    class: "rename",
    "aria-label": `Rename topic ${topic.number}`,
  });

function startNames() {
  document
    .querySelectorAll("#topics h3")
    .forEach((heading, k) => heading.append(renameButton(listedTopics[k])));
  byId("save-names").onclick = saveNames;
  byId("undo-names").onclick = () => amend(renamed(), { isUndone: true });
  byId("restore-names").onclick = () => amend(undone(), { isUndone: false });
  byId("discard-names").onclick = () => amend(undone(), null);
  addEventListener("mousedown", (event) => (isMouseDown = event.button === 0), true);
  for (const kind of ["mouseup", "dragend"]) addEventListener(kind, mouseReleased, true);
  addEventListener("pagehide", () => finishRenaming?.());
  addEventListener("beforeunload", (event) => {
    finishRenaming?.();
    if (!isRemembered && topics.some((topic) => topic.isUnsaved)) event.preventDefault();
  });
  // Another tab has changed a name, or may have while this one slept in the history.
  for (const kind of ["storage", "pageshow"])
    addEventListener(kind, () => {
      recallEdits();
      showNames();
    });
  recallEdits();
  const arrived = (topic) => edits.get(topic)?.name === builtNames[topic.number];
  amend(topics.filter(arrived), null);
}
