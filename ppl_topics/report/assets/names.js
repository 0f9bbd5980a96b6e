// Renaming topics. The browser remembers the names; the saved file takes them back to the fit.
const givenNames = topics.map((topic) => topic.name),
  STORE = `ppl-topics names ${data.key}`;

// Some browsers keep nothing for a local file. The names then last until the page is closed.
function stored(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function setNames(names) {
  topics.forEach((topic, k) => (topic.name = String(names[k] || topic.automatic)));
  for (const element of document.querySelectorAll("[data-name]"))
    element.textContent = topics[element.dataset.name].name;
  const changed = topics.filter((topic, k) => topic.name !== givenNames[k]).length;
  byId("renamed").hidden = !changed;
  byId("renamed-count").textContent = counted(changed, "topic");
  stored((store) =>
    changed ? store.setItem(STORE, JSON.stringify(names)) : store.removeItem(STORE),
  );
  redraw();
}

function renameButton(topic) {
  const opener = button(
    "Rename",
    () => {
      const box = html("input", {
        class: "naming",
        maxlength: 200,
        value: topic.name,
        placeholder: topic.automatic,
        dir: "auto",
        "aria-label": `Name of topic ${topic.number}`,
      });
      const name = opener.previousElementSibling;
      box.onblur = () => {
        box.onblur = null;
        setNames(
          topics.map((each) =>
            each === topic ? box.value.replace(/\s+/g, " ").trim() : each.name,
          ),
        );
        box.remove();
        name.hidden = opener.hidden = false;
      };
      box.onkeydown = (event) => {
        event.stopPropagation();
        if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
        event.preventDefault();
        if (event.key === "Escape") box.value = topic.name;
        box.onblur();
        opener.focus();
      };
      name.hidden = opener.hidden = true;
      name.after(box);
      box.focus();
      box.select();
    },
    { class: "rename", "aria-label": `Rename topic ${topic.number}` },
  );
  return opener;
}

function startNames() {
  document
    .querySelectorAll("#topics h3")
    .forEach((heading, k) => heading.append(renameButton(topics[k])));
  for (const each of document.querySelectorAll(".save-names"))
    each.onclick = () => saveTable("names", topics.map(topicCells));
  byId("undo-names").onclick = () => setNames(givenNames);
  const remembered = stored((store) => JSON.parse(store.getItem(STORE)));
  if (remembered) setNames(remembered);
}
