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

const number = (value) => value.toLocaleString("en-US", { maximumFractionDigits: 0 });
const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const largest = (values) => values.reduce((a, b) => Math.max(a, b ?? 0), 0);
const amount = (text) => html("span", { class: "amount" }, text);
const paint = (topic, share) => html("i", { style: `width:${percent(share, 1)};background:${topic.colour}` });

const chip = (topic) =>
  html("span", { class: "chip", style: `background:${topic.colour};color:${topic.ink}` }, topic.number);

const topicName = (topic, tag = "span", attributes = {}) =>
  html(tag, { class: "topic", ...attributes }, chip(topic), html("bdi", {}, topic.name));

const topicLink = (topic) => topicName(topic, "a", { href: `#topic=${topic.number}` });

// Rows of [topic, value], with bars in proportion.
function topicList(rows, written, { longest = largest(rows.map(([, value]) => value)), remark } = {}) {
  return html("ul", {}, rows.map(([topic, value]) => html("li", {},
    html("a", { class: "item", href: `#topic=${topic.number}`, "data-topic": topic.number },
      html("div", { class: "pair" }, topicName(topic), amount(written(value))),
      remark && html("div", { class: "note", dir: "auto" }, remark(topic)),
      html("div", { class: "track" }, paint(topic, value / longest))))));
}

function documentItem(at, remark) {
  const facts = [untitled[at] && titles[at] && ids[at], ...groupsOf(at), remark];
  if (degrees[at]) facts.push(counted(degrees[at], "link"));
  return html("li", {}, html("a", { class: "item entry", href: `#document=${at}`, "data-document": at },
    chip(mainTopic(at)), html("bdi", {}, nameOf(at)),
    html("span", { class: "note" }, facts.filter(Boolean).join(" · "))));
}

// A list that starts short and grows on request.
function documentList(documents, page = 25) {
  const list = html("ul", { class: "documents" }), more = html("button", { type: "button" });
  const grow = () => {
    const shown = list.children.length;
    list.append(...documents.slice(shown, shown + page).map((at) => documentItem(at)));
    more.textContent = `Show more (${number(documents.length - list.children.length)} left)`;
    more.hidden = list.children.length === documents.length;
    return list.children[shown];
  };
  more.onclick = () => grow().firstChild.focus();
  grow();
  return [list, more];
}
