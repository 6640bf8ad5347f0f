const byId = id => document.getElementById(id);
const fold = text => text.normalize("NFC").toLowerCase().split(/\s+/).filter(Boolean).join(" ");
const RETRY_MILLISECONDS = 1000;
const WAIT_MILLISECONDS = 5000;
const MOST_MATCHES = 6;
const MOST_UNDOS = 200;

// This outlasts a reload. The server keeps only answers, so it outlasts a restart too.
const session = JSON.parse(sessionStorage.getItem("queue")) ?? {
  person: crypto.getRandomValues(new Uint32Array(3)).join("-"),
  token: "",
  skipped: [],
  history: [],
  unsent: null,
};
const saveSession = () => sessionStorage.setItem("queue", JSON.stringify(session));

let question = null;
let offered = [];  // The choices on show: the suggestions, or what matches the typed text.
let cursor = 0;
let busy = false;
let shownPhoto = null;

// Strings become text nodes, so a label or a file name is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(message, failed = false) {
  byId("status").textContent = message;
  byId("status").classList.toggle("failed", failed);
}

// Every request is safe to repeat, so it is sent until the server answers.
async function call(url, body) {
  const headers = { "Content-Type": "application/json" };
  if (session.token) headers.Authorization = `Bearer ${session.token}`;
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  for (let attempt = 0; ; attempt += 1) {
    const response = await fetch(url, { ...request, signal: AbortSignal.timeout(30000) }).catch(() => null);
    const content = await response?.blob().catch(() => null);
    if (content && ![502, 503, 504].includes(response.status)) {
      if (attempt) say("");
      if (response.ok) return content;
      throw await failure(response.status, content);
    }
    say(`The server does not answer${session.unsent ? ", so your last answer is not saved yet" : ""}. Trying again…`, true);
    await new Promise(resolve => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

async function failure(status, content) {
  const { detail } = await new Response(content).json().catch(() => ({}));
  let message = typeof detail === "string" ? detail : `The server answered with error ${status}.`;
  if (status === 401) message = session.token ? "That token is wrong, or the server has a new one." : "This server needs its token.";
  if (status === 405) message = "This server has no queue. Start it with --queue and --answers.";
  return Object.assign(new Error(message), { status });
}

const post = async (route, body) => JSON.parse(await (await call(`api/queue/${route}`, body)).text());

// One step at a time: a key pressed before the next photo shows must not answer for it.
async function act(step) {
  if (busy) return;
  busy = true;
  document.body.ariaBusy = "true";
  try {
    await step();
  } catch (error) {
    say(error.message, true);
    if (error.status === 401) askForToken();
  }
  saveSession();
  showActions();
  document.body.ariaBusy = "false";
  busy = false;
}

function askForToken() {
  question = null;
  byId("question").hidden = true;
  byId("rest").hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
}

async function sendUnsent() {
  saveSession();
  const { change, isUndo } = session.unsent;
  try {
    const { values } = await post("answer", change);
    if (isUndo) session.history.pop();
    else remember({ ...change, values });
    say(isUndo ? `Took back ${change.field}: ${change.previous.join(", ")}.` : `Saved ${change.field}: ${values.join(", ")}.`);
  } catch (error) {
    if (error.status !== 401) session.unsent = null;
    if (error.status !== 409) throw error;
    if (isUndo) session.history.pop();
    say(error.message, true);
  }
  session.unsent = null;
  saveSession();
  await ask(isUndo ? [change.photo, change.field] : null);
}

function remember(step) {
  session.history = [...session.history, step].slice(-MOST_UNDOS);
}

function answer(values) {
  session.unsent = { change: { photo: question.photo, field: question.field, values, previous: question.answer } };
  return sendUnsent();
}

function skip() {
  const { photo, field } = question;
  session.skipped.push([photo, field]);
  remember({ photo, field, isSkip: true });
  say(`Skipped ${field}.`);
  return ask();
}

function undo() {
  const { photo, field, values, previous, isSkip } = session.history.at(-1);
  if (!isSkip) {
    session.unsent = { change: { photo, field, values: previous, previous: values }, isUndo: true };
    return sendUnsent();
  }
  session.history.pop();
  session.skipped = session.skipped.filter(cell => cell[0] !== photo || cell[1] !== field);
  say("");
  return ask([photo, field]);
}

async function ask(wanted = null) {
  const turn = await post("next", { person: session.person, skipped: session.skipped, wanted });
  if (turn.question && turn.question.photo !== shownPhoto) await showPhoto(turn.question);
  question = turn.question;
  const { answered, cells } = turn.progress;
  byId("bar").value = cells ? answered / cells : 1;
  byId("count").textContent = `${answered.toLocaleString()} of ${cells.toLocaleString()} answered`;
  byId("login").hidden = true;
  byId("question").hidden = !question;
  byId("rest").hidden = Boolean(question);
  if (question) showQuestion();
  else showRest(cells - answered);
}

async function showPhoto({ photo, name }) {
  const image = element("img", { alt: name });
  try {
    image.src = URL.createObjectURL(await call(`api/queue/photos/${photo}`));
    await image.decode();
    byId("photo").replaceChildren(image);
  } catch (error) {
    byId("photo").replaceChildren(element("p", { className: "quiet" }, `No photo: ${error.message}`));
  }
  URL.revokeObjectURL(image.src);
  shownPhoto = photo;
}

function showRest(open) {
  const hasSkipped = open > 0 && session.skipped.length > 0;
  byId("rest-title").textContent = open ? "Nothing for you just now" : "Every cell is answered";
  const waiting = hasSkipped ? "You skipped them, or other people have them." : "Other people have them. They come to you if they are left.";
  byId("rest-text").textContent = open ? `Cells still open: ${open.toLocaleString()}. ${waiting}` : "The answers are saved, and ready for novelpair train --from.";
  byId("again").hidden = !hasSkipped;
}

function showQuestion() {
  const { field, given, multi_valued, cells, details, name } = question;
  let prompt = multi_valued ? `${field}: choose all that apply` : `Which ${field}?`;
  if (given.length) prompt = `The table has ${field} “${given.join(", ")}”. Keep it, or change it?`;
  byId("prompt").textContent = prompt;
  byId("cells").replaceChildren(...cells.filter(cell => cell.field !== field).flatMap(cellRow));
  const facts = [["file", name], ...Object.entries(details)];
  byId("details").replaceChildren(...facts.flatMap(([header, text]) => [element("dt", {}, header), element("dd", {}, text)]));
  document.activeElement.blur();
  document.querySelector("main").scrollTop = 0;
  clearTyping();
}

function cellRow({ field, value, source }) {
  const change = element("button", { title: `Change ${field}` }, value || "blank");
  change.onclick = () => act(() => ask([question.photo, field]));
  const note = { guessed: "filled by the model", answered: "answered", open: "still to ask" }[source] ?? "";
  return [element("dt", {}, field), element("dd", {}, change, " ", element("span", { className: "quiet" }, note))];
}

function clearTyping() {
  byId("find").value = "";
  offer();
}

// The exact value comes first, then those that start with the text, then those that hold its words, then a new one.
function matching(text) {
  const wanted = fold(text);
  const rank = value => fold(value) === wanted ? 0 : fold(value).startsWith(wanted) ? 1 : 2;
  const found = question.values.filter(value => wanted.split(" ").every(word => fold(value).includes(word)));
  found.sort((first, second) => rank(first) - rank(second));
  const choices = found.slice(0, MOST_MATCHES).map(value => question.choices.find(choice => choice.value === value) ?? { value });
  return found.length && rank(found[0]) === 0 ? choices : [...choices, { value: text.trim(), isNew: true }];
}

const isTyping = () => byId("find").value.trim() !== "";

function offer() {
  offered = isTyping() ? matching(byId("find").value) : question.choices;
  cursor = 0;
  showChoices();
}

function showChoices() {
  byId("choices").replaceChildren(...offered.map((choice, place) => {
    const notes = [choice.isNew && "add as a new value", choice.given && "in the table"];
    if (typeof choice.confidence === "number") notes.push(choice.confidence < 0.01 ? "under 1%" : `${Math.round(100 * choice.confidence)}%`);
    const key = isTyping() || place > 8 ? "" : element("kbd", {}, place + 1);
    const note = element("span", { className: "quiet" }, notes.filter(Boolean).join(", "));
    const button = element("button", { onclick: () => choose(choice) }, key, element("span", { className: "value" }, choice.value), note);
    const showsSet = question.multi_valued && !isTyping();
    if (showsSet) button.ariaPressed = Boolean(choice.chosen);
    button.classList.toggle("current", showsSet ? Boolean(choice.chosen) : place === cursor);
    return button;
  }));
}

function showActions() {
  byId("undo").disabled = !session.history.length || !byId("login").hidden;
  byId("skip").disabled = !question;
  byId("accept").disabled = !question;
  byId("keep").hidden = !question?.given.length;
}

function choose(choice) {
  if (busy || !choice) return;
  if (!question.multi_valued) {
    act(() => answer([choice.value]));
    return;
  }
  choice.chosen = isTyping() || !choice.chosen;
  if (!question.choices.includes(choice)) question.choices.push(choice);
  if (!question.values.includes(choice.value)) question.values.push(choice.value);
  document.activeElement.blur();
  clearTyping();
}

function accept() {
  if (!question.multi_valued || isTyping()) choose(offered[cursor]);
  else act(() => answer(question.choices.filter(choice => choice.chosen).map(choice => choice.value)));
}

function moveCursor(step) {
  cursor = (cursor + step + offered.length) % offered.length;
  showChoices();
}

function stopTyping() {
  byId("find").blur();
  clearTyping();
}

// Letters are for typing, so no command has one.
function commandFor({ key, target, ctrlKey, metaKey, altKey }) {
  const press = id => () => byId(id).hidden || byId(id).click();
  if ((ctrlKey || metaKey) && key === "z" && !isTyping()) return press("undo");
  if (ctrlKey || metaKey || altKey) return null;
  if (key === "ArrowLeft" && !isTyping()) return press("undo");
  if (!question) return null;
  if (key === "Enter") return target.closest("button, a") ? null : accept;
  if (key === "ArrowDown") return () => moveCursor(1);
  if (key === "ArrowUp") return () => moveCursor(-1);
  if (key === "Escape") return stopTyping;
  if (key === "ArrowRight" && !isTyping()) return press("skip");
  if (target === byId("find")) return null;
  if (key === "/") return () => byId("find").focus();
  if (key === "0") return press("keep");
  if (/^[1-9]$/.test(key)) return () => choose(offered[key - 1]);
  return null;
}

addEventListener("keydown", event => {
  if (!byId("login").hidden || event.isComposing) return;
  const command = commandFor(event);
  if (command) {
    event.preventDefault();
    if (!event.repeat && !busy) command();
  } else if (question && /^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    byId("find").focus();
  }
});

const start = () => act(() => session.unsent ? sendUnsent() : ask());

byId("find").oninput = offer;
byId("accept").onclick = accept;
byId("keep").onclick = () => act(() => answer(question.given));
byId("skip").onclick = () => act(skip);
byId("undo").onclick = () => act(undo);
byId("again").onclick = () => act(() => {
  session.skipped = [];
  return ask();
});
byId("login").onsubmit = event => {
  event.preventDefault();
  session.token = byId("token").value;
  say("");
  start();
};
setInterval(() => byId("rest").hidden || byId("bar").value === 1 || start(), WAIT_MILLISECONDS);
start();
