// Small parts of the page. Users' text only ever becomes a text node or a plain attribute.
const byId = (id) => document.getElementById(id);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(element, ...children) {
  element.replaceChildren();
  return filled(element, {}, children);
}

const button = (text, onclick, attributes = {}) =>
  Object.assign(html("button", { type: "button", ...attributes }, text), { onclick });

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const number = (value) => WHOLE.format(value);
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b ?? 0), 0);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const clamped = (value, least, most) => Math.max(least, Math.min(most, value));
const amount = (text) => html("span", { class: "amount" }, text);
const note = (...parts) => html("p", { class: "note" }, parts);
const facts = (...parts) => parts.flat().filter(Boolean).join(" · ");
const paint = (topic, share) =>
  html("i", { style: `width:${percent(share, 1)};background:${topic.colour}` });

// "link", "citation links" or "links of any kind": where there are several, a count says which.
function linkNoun({ label }, count = 1) {
  const noun = count === 1 ? "link" : "links";
  return label ? `${label} ${noun}` : hasKinds ? `${noun} of any kind` : noun;
}

const countedLinks = (count, network) => `${number(count)} ${linkNoun(network, count)}`;

// An address from its parts, such as { document: "10.1000/x", q: "maps" }.
function address(parts) {
  const text = (value) => encodeURIComponent(value).replaceAll("%2F", "/").replaceAll("%3A", ":");
  const given = Object.entries(parts).filter(([, value]) => value || value === 0);
  return `#${given.map(([key, value]) => `${key}=${text(value)}`).join("&") || "all"}`;
}

const chip = (topic) =>
  html(
    "span",
    { class: "chip", style: `background:${topic.colour};color:${topic.ink}` },
    topic.number,
  );
const topicName = (topic, tag = "span", attributes = {}) =>
  html(
    tag,
    { class: "topic", ...attributes },
    chip(topic),
    html("bdi", { "data-name": topic.number, class: topic.isUnsaved ? "unsaved" : "" }, topic.name),
  );
const topicLink = (topic) => topicName(topic, "a", { href: address({ topic: topic.number }) });
const documentLink = (at) =>
  html("a", { href: address({ document: ids[at] }), dir: "auto" }, nameOf(at));
const pairAddress = (one, other, network) =>
  address({
    pair: [one.number, other.number].sort((a, b) => a - b).join("-"),
    network: network?.label,
  });
const weakness = ({ mark, is_aside }) =>
  (mark || is_aside) && html("span", { class: "mark" }, is_aside ? "set aside" : `weak: ${mark}`);

// Rows of [topic, value], with bars in proportion.
function topicList(
  rows,
  written,
  { longest = largest(rows.map(([, value]) => value)), remark, target } = {},
) {
  return html(
    "ul",
    {},
    rows.map(([topic, value]) =>
      html(
        "li",
        {},
        html(
          "a",
          {
            class: "item",
            href: target?.(topic) ?? address({ topic: topic.number }),
            "data-topic": topic.number,
          },
          html("div", { class: "pair" }, topicName(topic), amount(written(value))),
          remark && html("div", { class: "note", dir: "auto" }, remark(topic)),
          html("div", { class: "track" }, paint(topic, value / longest)),
        ),
      ),
    ),
  );
}

const countedRow = (name, documents, href) =>
  html(
    "li",
    {},
    html(
      "a",
      { class: "item pair", href },
      html("bdi", {}, name),
      amount(counted(documents, "document")),
    ),
  );

function standing(at) {
  if (citedAnywhere?.[at] >= 0) return `cited ${counted(citedAnywhere[at], "time")}`;
  if (citedHere?.[at]) return `${SAY.citedBy.toLowerCase()} ${number(citedHere[at])} here`;
  return !citedHere && degrees[at] > 0 && `linked with ${number(degrees[at])}`;
}

// The year, the source and the values of the other columns.
function describing(at) {
  const others = groupings.filter((g) => !(g.is_time && years) && !(g.is_source && data.sources));
  return [
    years?.[at],
    sourceOf(at),
    ...others.map((grouping) => grouping.labels[grouping.codes[at]]),
  ];
}

function documentItem(at, remark) {
  const names = authorsOf(at).map(asSigned),
    byline = names.length > 2 ? `${names[0]} and ${names.length - 1} others` : names.join("; ");
  return html(
    "li",
    {},
    html(
      "a",
      { class: "item entry", href: address({ document: ids[at] }), "data-document": at },
      chip(mainTopic(at)),
      html("bdi", {}, nameOf(at)),
      html(
        "span",
        { class: "note" },
        facts(
          remark?.(at),
          untitled[at] && titles[at] && ids[at],
          byline,
          describing(at),
          standing(at),
        ),
      ),
    ),
  );
}

// Fills `list` with the first items, and returns a button that adds more. Paper gets a note.
function growing(list, items, build, first, step = 25) {
  const more = button(
    "",
    () =>
      list
        .growTo(list.children.length + step)
        .querySelector("a")
        ?.focus(),
    { class: "more" },
  );
  const leftOut = html("p", { class: "note paper left-out" });
  list.growTo = (size) => {
    const shown = list.children.length;
    list.append(...items.slice(shown, size).map((item) => build(item)));
    more.textContent = `Show more (${number(items.length - list.children.length)} left)`;
    leftOut.textContent = `Only the first ${number(list.children.length)} of ${number(items.length)} are printed.`;
    more.hidden = leftOut.hidden = list.children.length === items.length;
    return list.children[shown];
  };
  list.growTo(first);
  return [more, leftOut];
}

function documentList(documents, first, remark) {
  const list = html("ul", { class: "documents" });
  return [list, growing(list, documents, (at) => documentItem(at, remark), first)];
}

// On a narrow screen each row becomes a block, and its cells show their columns' names.
function rowsTable(heads, items, cells, first = items.length) {
  const kind = (j) => (heads[j].endsWith("#") ? { class: "amount" } : {}),
    head = (j) => heads[j].replace(/#$/, "");
  const body = html("tbody"),
    row = (item) =>
      html(
        "tr",
        {},
        cells(item).map((cell, j) =>
          html("td", { ...kind(j), "data-head": head(j) }, html("div", {}, cell)),
        ),
      );
  const table = html(
    "table",
    { class: "rows" },
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        heads.map((_, j) => html("th", { scope: "col", ...kind(j) }, head(j))),
      ),
    ),
    body,
  );
  return [html("div", { class: "boxed" }, table), growing(body, items, row, first)];
}
