// Shows a screen of alike cells, and keeps its ticks. queue.js asks for screens and saves the answers.
import { byId, element, marked, percent } from "./common.js";

const PHOTO_SIDE = 200;

let boxes = [];
let lastClicked = 0;
let seen = new Set();  // The boxes that have been in view.
let drag = null;  // The row on which the mouse went down, and the ticks at that time.

export const tickedRows = () => boxes.filter(box => box.checked).map(box => box.value);

const firstUnseen = () => boxes.find((box, place) => box.checked && !boxes.slice(place).some(later => seen.has(later)));
export const hasUnseenRows = () => Boolean(firstUnseen());
export const scrollToUnseenRows = () => firstUnseen().parentElement.scrollIntoView();

const sight = new IntersectionObserver(entries => {
  for (const entry of entries.filter(own => own.isIntersecting)) seen.add(entry.target);
  byId("screen").dispatchEvent(new Event("change"));
});

export function tickAllOrNone() {
  const isTicked = tickedRows().length < boxes.length;
  for (const box of boxes) box.checked = isTicked;
  byId("screen").dispatchEvent(new Event("change"));
}

// With Shift, the rows from the last click to this one follow it.
function clicked(event, place) {
  const run = event.shiftKey ? boxes.slice(Math.min(place, lastClicked), Math.max(place, lastClicked) + 1) : [];
  for (const box of run) box.checked = boxes[place].checked;
  lastClicked = place;
}

// So do the rows that the mouse is dragged over. A drag that ends where it began is a click.
function draggedTo(event, place) {
  if (!drag || !event.buttons || event.pointerType !== "mouse") return;
  const { start, ticks } = drag;
  boxes.forEach((box, own) => {
    const isInRun = place !== start && Math.min(start, place) <= own && own <= Math.max(start, place);
    box.checked = isInRun ? !ticks[start] : ticks[own];
  });
  byId("screen").dispatchEvent(new Event("change"));
}

addEventListener("pointerup", () => { drag = null; });

export function moveAmongRows(step) {
  const place = Math.max(boxes.indexOf(document.activeElement), step < 0 ? 0 : -1);
  boxes.at((place + step) % boxes.length).focus();
}

// The words around the first one of the suggestion, if the title does not have it.
function excerpt(description, words) {
  const places = words.map(word => description.toLowerCase().indexOf(word.toLowerCase())).filter(place => place >= 0);
  const start = places.length ? description.lastIndexOf(" ", Math.max(0, places[0] - 30)) + 1 : 0;
  return (start ? "… " : "") + description.slice(start, start + 300);
}

function rowCard({ photo, photos, name, text, confidence }, place, words, photoOf) {
  const [title, ...more] = text.split("\n");
  const box = element("input", { type: "checkbox", checked: true, value: photo, onclick: event => clicked(event, place) });
  const picture = element("span", { className: "picture", hidden: !photos });
  if (photos) photoOf(photo, 0, name, PHOTO_SIDE).then(image => picture.append(image));
  const lines = element("span", { className: "lines" },
    element("span", { className: "title" }, ...marked(title || name, words)),
    element("span", { className: "quiet more" }, ...marked(excerpt(more.join(" "), words), words)));
  const sureness = element("span", { className: "quiet sureness" }, words.length && confidence ? percent(confidence) : "");
  const onpointerdown = () => { drag = { start: place, ticks: boxes.map(own => own.checked) }; };
  return element("label", { title: text, onpointerdown, onpointerenter: event => draggedTo(event, place) }, box, picture, lines, sureness);
}

// One without a suggestion holds the rows that were unticked on the screen before.
export function showScreen({ field, suggestion, is_new, rows, values }, photoOf) {
  const value = element("mark", {}, suggestion.join(", "));
  const note = is_new ? element("span", { className: "new" }, "new, from the text") : "";
  byId("screen-prompt").replaceChildren(...suggestion.length ? [`Is the ${field} `, value, "? ", note] : [`And the ${field} of the rest?`]);
  byId("screen-hint").textContent = suggestion.length ? `${rows.length} rows. Untick the odd ones: a mouse can drag over several.` : "Give the ticked rows a value, or leave them to be asked one by one.";
  byId("other").value = "";
  byId("other").placeholder = suggestion.length ? "Other value" : "Type a value";
  byId("other-values").replaceChildren(...values.map(value => element("option", { value })));
  byId("rows").replaceChildren(...rows.map((row, place) => rowCard(row, place, suggestion, photoOf)));
  boxes = [...byId("rows").querySelectorAll("input")];
  lastClicked = 0;
  seen = new Set();
  sight.disconnect();
  for (const box of boxes) sight.observe(box);
  document.activeElement.blur();
  document.querySelector("main").scrollTop = 0;
}
