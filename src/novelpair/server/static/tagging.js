// Tags photos and titles, one at a time. Each is a card: { file, text, isUnread, state, view, outcome }.
import { byId, element, evidenceText, marked, percent } from "./common.js";
import { callForJson, picture } from "./calls.js";
import { similarButton } from "./search.js";

let cards = [];
let isWorking = false;
let stopped = null;  // Why the waiting cards are not being sent.

const inState = state => cards.filter(card => card.state === state);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function showProgress() {
  const [tagged, failed, waiting] = ["tagged", "failed", "waiting"].map(state => inState(state).length);
  const noun = cards.every(card => card.file && !card.text) ? "photo" : "product";
  const unread = inState("tagged").filter(card => card.isUnread).length;
  let progress = `Tagged ${counted(tagged, noun)}.${unread ? ` ${counted(unread, "photo")} could not be read.` : ""}`;
  if (waiting) progress = stopped ? `${stopped} ${counted(waiting, noun)} not tagged.` : `Tagging ${tagged + failed + 1} of ${cards.length}…`;
  byId("tag-status").textContent = cards.length ? progress + (failed ? ` ${failed} failed.` : "") : "";
  byId("retry").hidden = !stopped && !failed;
  byId("clear").hidden = !cards.length;
}

function fieldRows([name, { value, confidence, accepted, applies, evidence }]) {
  const status = element("span", { className: accepted ? "accepted" : "review" }, accepted ? "accepted" : "for review");
  const why = element("span", { className: "quiet" }, evidenceText(evidence));
  const guess = applies ? [element("b", {}, [value].flat().join(", ")), ` ${percent(confidence)} `, status, " ", why] : ["does not apply"];
  return [element("dt", {}, name), element("dd", {}, ...guess)];
}

function outcomeOf(card, { fields, tags, suggestions, unfamiliar, unread = [] }) {
  const guesses = Object.values(fields);
  const words = guesses.filter(guess => guess.applies).flatMap(guess => guess.evidence.words);
  const parts = [element("div", {}, ...marked(card.text, words))];
  card.isUnread = unread.length > 0;
  for (const { path, reason } of unread) parts.push(element("div", { className: "failed" }, `${path}: ${reason}. The tags are from the title alone.`));
  if (unfamiliar) parts.push(element("div", { className: "unfamiliar" }, "This photo is unlike the training photos."));
  parts.push(element("dl", {}, ...Object.entries(fields).flatMap(fieldRows)));
  const isShown = label => guesses.some(guess => guess.value === label);
  const pair = [...tags, ...suggestions].find(tag => isShown(tag.attribute) && isShown(tag.object));
  if (pair && !pair.seen) parts.push(element("p", { className: "new" }, `${pair.attribute} ${pair.object}: never seen in training`));
  const example = { name: card.text || card.file.name, file: card.isUnread ? null : card.file, text: card.text };
  if (!byId("searching").hidden) parts.push(" ", similarButton(example));
  return parts;
}

// The page keeps its own copy, so the file may be renamed or removed afterwards.
async function copyOf(file) {
  const content = await file.arrayBuffer().catch(() => { throw new Error("This file cannot be read. It may have moved."); });
  return new File([content], file.name, { type: file.type });
}

async function tagOne(card) {
  const precision = byId("precision").value;
  let parts;
  try {
    const body = new FormData();
    if (card.file) body.append("files", card.file = await copyOf(card.file));
    if (card.text) body.append("text", card.text);
    const { predictions } = await callForJson(`api/predict?top_k=3&min_precision=${precision}`, { method: "POST", body });
    if (precision !== byId("precision").value) return;
    parts = outcomeOf(card, predictions[0]);
    card.state = "tagged";
  } catch (error) {
    if (error.isDown) {
      stopped = error.message;
      return;
    }
    parts = [element("div", { className: "failed" }, error.message)];
    card.state = "failed";
  }
  card.outcome.replaceChildren(...parts, element("div", { className: "quiet" }, card.file?.name ?? ""));
  if (!card.view && cards.includes(card)) {
    card.view = element("article", {}, card.file ? picture(card.file) : "", card.outcome);
    byId("tags").prepend(card.view);
  }
}

async function work() {
  stopped = null;
  showProgress();
  if (isWorking) return;
  isWorking = true;
  while (!stopped && inState("waiting").length) {
    await tagOne(inState("waiting")[0]);
    showProgress();
  }
  isWorking = false;
}

// A typed title goes onto the card of each photo that is chosen next, or onto one of its own.
function tag(files) {
  const text = byId("title").value.trim();
  byId("title").value = "";
  const products = files.length || !text ? files : [null];
  cards.push(...products.map(file => ({ file, text, state: "waiting", outcome: element("div", {}) })));
  work();
}

function tagAgain(state) {
  for (const card of inState(state)) {
    card.state = "waiting";
    card.outcome.replaceChildren(element("div", { className: "quiet" }, "Waiting…"));
  }
  work();
}

async function filesIn(entry) {
  if (entry.name.startsWith(".") || entry.name === "Thumbs.db") return [];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  const files = [];
  for (let entries; (entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length;) {
    for (const inner of entries) files.push(...await filesIn(inner));
  }
  return files;
}

async function tagDropped(items) {
  const reading = [...items].filter(item => item.kind === "file").map(item => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : item.getAsFile();
  });
  const files = (await Promise.all(reading)).flat();
  if (files.length) tag(files);
  else byId("tag-status").textContent = "That holds no photo.";
}

byId("titling").onsubmit = event => {
  event.preventDefault();
  tag([]);
};
byId("files").onchange = event => {
  tag([...event.target.files]);
  event.target.value = "";
};
byId("precision").onchange = () => tagAgain("tagged");
byId("retry").onclick = () => tagAgain("failed");
byId("clear").onclick = () => {
  cards = [];
  byId("tags").replaceChildren();
  work();
};
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, event => {
    event.preventDefault();
    byId("drop").classList.toggle("over", name === "dragover");
    if (name === "drop") tagDropped(event.dataTransfer.items);
  });
}
