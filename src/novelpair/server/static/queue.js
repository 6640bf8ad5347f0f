import { SECONDS_TO_ANSWER, byId, element, evidenceText, marked, percent } from "./common.js";
import { hasUnseenRows, moveAmongRows, scrollToUnseenRows, showScreen, tickAllOrNone, tickedRows } from "./screen.js";

const fold = text => text.normalize("NFC").toLowerCase().split(/\s+/).filter(Boolean).join(" ");
const RETRY_MILLISECONDS = 1000;
const HOLD_MILLISECONDS = 2000;
const SETTLE_MILLISECONDS = 400;
const DIGIT_MILLISECONDS = 700;
const NOT_APPLICABLE = "(does not apply)";
const EMPTIED = "(empty)";
const MOST_MATCHES = 6;
const MOST_PHOTOS = 4;
const FEWEST_ROWS = 5;  // With fewer unticked rows, the next screen comes at once.
const MOST_UNDOS = 200;
const MOST_BLANKS_ON_SHOW = 3;

// This outlasts a reload. The server keeps only answers, so it outlasts a restart too.
const session = {
  skipped: [],
  odd: [],  // The cells that were on a screen and not settled there.
  history: [],
  unsent: null,
  field: null,
  alike: false,
  ...JSON.parse(sessionStorage.getItem("queue")),
};
const link = new URLSearchParams(location.search);
if (location.search) Object.assign(session, { field: link.get("field"), alike: link.has("alike") });
history.replaceState(null, "", location.pathname);  // A reload keeps what the person has chosen since.
const token = () => sessionStorage.getItem("token");
const saveSession = () => sessionStorage.setItem("queue", JSON.stringify(session));

const person = crypto.getRandomValues(new Uint32Array(3)).join("-");  // A duplicated tab is another person.
let question = null;
let screen = null;  // At most one of the two is on show.
let returnTo = null;  // The cell that was left to change another one.
let offered = [];  // The choices on show: the suggestions, or what matches the typed text.
let cursor = 0;
let busy = false;
let settling = null;  // A timer that runs while a question is too new to have been seen.
let shownPhoto = null;
let digitTimer = null;  // It runs while a digit may still turn out to start a value.
const ticks = new Map();  // The choices of each set that was ticked and not yet accepted.
const cellKey = ({ photo, field }) => JSON.stringify([photo, field]);

function say(message, failed = false) {
  byId("status").textContent = message;
  byId("status").classList.toggle("failed", failed);
}

function request(body) {
  const headers = { "Content-Type": "application/json" };
  if (token()) headers.Authorization = `Bearer ${token()}`;
  return body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
}

// Every request is safe to repeat, so it is sent until the server answers.
async function call(url, body, seconds = SECONDS_TO_ANSWER) {
  for (let attempt = 0; ; attempt += 1) {
    const response = await fetch(url, { ...request(body), signal: AbortSignal.timeout(1000 * seconds) }).catch(() => null);
    const content = await response?.blob().catch(() => null);
    if (content && ![502, 503, 504].includes(response.status)) {
      if (attempt) say("");
      if (response.ok) return Object.assign(content, { headers: response.headers });
      throw await failure(response.status, content);
    }
    say(`The server does not answer${session.unsent ? ", so your last answer is not saved yet" : ""}. Trying again…`, true);
    await new Promise(resolve => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

async function failure(status, content) {
  const { detail } = await new Response(content).json().catch(() => ({}));
  let message = typeof detail === "string" ? detail : `The server answered with error ${status}.`;
  if (status === 401) message = token() ? "That token is wrong, or the server has a new one." : "This server needs its token.";
  if (status === 405) message = "This server has no queue. Start it with --queue and --answers.";
  return Object.assign(new Error(message), { status });
}

const post = async (route, body) => JSON.parse(await (await call(`api/queue/${route}`, body)).text());

// One step at a time, and a pause after each: the second half of a double tap must not answer the next question.
async function act(step) {
  if (busy) return;
  busy = true;
  clearTimeout(settling);
  forgetDigit();
  showActions();
  try {
    await step();
  } catch (error) {
    say(error.message, true);
    if (error.status === 401) askForToken();
  }
  saveSession();
  busy = false;
  settling = setTimeout(() => {
    settling = null;
    showActions();
  }, SETTLE_MILLISECONDS);
}

const asking = () => ({ person, skipped: session.skipped, odd: session.odd, field: session.field, alike: session.alike });
const isReady = () => !busy && !settling && !digitTimer;

// It is no step of its own, which would swallow a click on the last screen.
async function watchOthers() {
  const turn = await fetch("api/queue/next", request(asking())).then(response => response.json(), () => null);
  const isSame = turn?.progress && !turn.question && !turn.screen && turn.progress.answered / turn.progress.cells === byId("bar").value;
  if (!isSame && !question && !screen) start();
}

async function keepPhoto() {
  if (busy) return;
  const shown = question ?? screen;
  if (!shown) {
    if (!byId("rest").hidden && byId("bar").value < 1) watchOthers();
    return;
  }
  const photo = question ? question.photo : screen.rows.map(row => row.photo);
  const isKept = await fetch("api/queue/hold", request({ person, photo })).then(response => response.json(), () => null);
  if (isKept === false && shown === (question ?? screen)) {
    say("Someone else has that product by now.");
    start();
  }
}

async function download(which) {
  say("Filling the table…");
  const content = await call(`api/queue/downloads/${which}`, null, 3600);
  const name = content.headers.get("Content-Disposition").split('"')[1];
  element("a", { href: URL.createObjectURL(content), download: name }).click();
  await ask();
  say(`Downloaded ${name}.`);
}

function askForToken() {
  question = screen = null;
  for (const id of ["narrowing", "question", "screen", "rest"]) byId(id).hidden = true;
  byId("login").hidden = false;
  byId("token").focus();
}

async function sendUnsent() {
  saveSession();
  const { change, isUndo, unticked = [] } = session.unsent;
  const isScreen = Array.isArray(change.photo);
  try {
    const { values, kept } = await post("answer", change);
    if (isUndo) session.history.pop();
    else remember({ ...change, values, unticked });
    const rows = isScreen ? ` for ${change.photo.length - kept.length} row(s)` : "";
    const others = kept.length ? ` ${kept.length} more keep someone else's answer.` : "";
    say(`${isUndo ? "Took back" : "Saved"} ${change.field}: ${(isUndo ? change.previous : values).join(", ")}${rows}.${others}`);
  } catch (error) {
    if (error.status !== 401) session.unsent = null;
    if (error.status !== 409) throw error;
    if (isUndo) session.history.pop();
    say(error.message, true);
  }
  session.unsent = null;
  saveSession();
  if (!isScreen) return isUndo ? goBackTo([change.photo, change.field]) : ask();
  if (isUndo) return goBackToScreen([...change.photo, ...unticked], change.field);
  session.odd.push(...unticked.map(photo => [photo, change.field]));
  if (!screen || unticked.length < FEWEST_ROWS) return ask();
  screen = { ...screen, suggestion: [], rows: screen.rows.filter(row => unticked.includes(row.photo)) };
  showScreen(screen, photoOrFault);
  showProgress(JSON.parse(await (await call("api/queue")).text()));
}

function goBackToScreen(photos, field) {
  session.odd = session.odd.filter(cell => cell[1] !== field || !photos.includes(cell[0]));
  return ask({ alike: true, field: null, wanted_screen: photos.map(photo => [photo, field]) });
}

function answerScreen(values) {
  const photo = tickedRows();
  const unticked = screen.rows.map(row => row.photo).filter(own => !photo.includes(own));
  session.unsent = { change: { photo, field: screen.field, values, previous: null, person }, unticked };
  return sendUnsent();
}

// Nobody vouches for a row that was never in view.
const answerIfSeen = values => hasUnseenRows() ? scrollToUnseenRows() : act(() => answerScreen(values));
const screenValues = () => byId("other").value.trim() ? [byId("other").value] : screen.suggestion;

function skipScreen() {
  const { rows, field } = screen;
  session.odd.push(...rows.map(row => [row.photo, field]));
  remember({ photo: rows.map(row => row.photo), field, isSkip: true });
  say(`${rows.length} row(s) will be asked one by one.`);
  return ask();
}

// Someone else may have the product by now. The person is then told, and gets another.
async function goBackTo(wanted) {
  try {
    await ask({ wanted });
  } catch (error) {
    if (error.status !== 409) throw error;
    say(`${byId("status").textContent} ${error.message}`.trim(), true);
    await ask();
  }
}

function remember(step) {
  session.history = [...session.history, step].slice(-MOST_UNDOS);
}

function answer(values) {
  stopTyping();  // Now, so that whatever is typed from here on is kept for the next question.
  ticks.delete(cellKey(question));
  session.unsent = { change: { photo: question.photo, field: question.field, values, previous: question.answer, person } };
  return sendUnsent();
}

function skip() {
  const { photo, field } = question;
  session.skipped.push([photo, field]);
  remember({ photo, field, isSkip: true });
  stopTyping();
  say(`Skipped ${field}.`);
  return ask();
}

function undo() {
  const { photo, field, values, previous, isSkip, unticked, person: giver } = session.history.at(-1);
  if (!isSkip) {
    session.unsent = { change: { photo, field, values: previous, previous: values, person: giver, undo: true }, isUndo: true, unticked };
    return sendUnsent();
  }
  session.history.pop();
  say("");
  if (Array.isArray(photo)) return goBackToScreen(photo, field);
  session.skipped = session.skipped.filter(cell => cell[0] !== photo || cell[1] !== field);
  return goBackTo([photo, field]);
}

// `which` may name a cell, or a row to find.
async function ask(which = {}) {
  const turn = await post("next", { ...asking(), ...which }).catch(error => {
    if (error.status === 422 && !which.find) session.field = null;  // The server may have another table by now.
    throw error;
  });
  returnTo = null;
  if (turn.question && turn.question.photo !== shownPhoto) await showPhotos(turn.question);
  ({ question, screen } = turn);
  if (question) question.choices = ticks.get(cellKey(question)) ?? question.choices;
  showProgress(turn.progress);
  byId("login").hidden = true;
  byId("question").hidden = !question;
  byId("screen").hidden = !screen;
  byId("rest").hidden = Boolean(question ?? screen);
  if (question) showQuestion();
  else if (screen) showScreen(screen, photoOrFault);
  else showRest(turn.progress, turn.download);
}

function showProgress({ answered, cells, open }) {
  byId("bar").value = cells ? answered / cells : 1;
  byId("count").textContent = `${answered.toLocaleString()} of ${cells.toLocaleString()} answered`;
  const fields = Object.entries(open).map(([value, count]) => element("option", { value }, `${value} (${count.toLocaleString()})`));
  byId("field").replaceChildren(element("option", { value: "" }, "All fields"), ...fields);
  byId("field").value = session.field ?? "";
  byId("singly").ariaPressed = !session.alike;
  byId("alike").ariaPressed = session.alike;
  byId("narrowing").hidden = false;
}

function narrow(choice) {
  document.activeElement.blur();
  Object.assign(session, choice);
  say("");
  act(ask);
}

async function detour(which) {
  const left = returnTo ?? (question && [question.photo, question.field]);
  await ask(which);
  returnTo = left;
}

async function photoOrFault(photo, number, name, side = 900) {
  const image = element("img", { alt: name });
  try {
    image.src = URL.createObjectURL(await call(`api/queue/photos/${photo}?number=${number}&side=${side}`));
    await image.decode();
    return image;
  } catch (error) {
    return element("p", { className: "quiet" }, `No photo: ${error.message}`);
  } finally {
    URL.revokeObjectURL(image.src);
  }
}

async function showPhotos({ photo, photos, name }) {
  const loading = Array.from({ length: Math.min(photos, MOST_PHOTOS) }, (_, number) => photoOrFault(photo, number, name));
  byId("photo").replaceChildren(...await Promise.all(loading));
  byId("photo").hidden = !photos;
  shownPhoto = photo;
}

function downloadText({ answered, filled, blank, not_applicable, lacking }) {
  const [people, model, left, meant] = [answered, filled, blank, not_applicable].map(count => count.toLocaleString());
  const lacks = lacking.length ? ` Your table has no column for ${lacking.join(", ")}, so the download has none.` : "";
  return `Besides your table's own cells, the download holds ${people} from people and ${model} from the model. ` +
    `Left blank: ${left}, and ${meant} where the field does not apply.${lacks}`;
}

function showRest(progress, download) {
  const open = session.field ? progress.open[session.field] ?? 0 : progress.cells - progress.answered;
  byId("holds").textContent = download.why_not ?? downloadText(download);
  byId("downloads").hidden = Boolean(download.why_not);
  const hasSkipped = open > 0 && session.skipped.length > 0;
  byId("rest-title").textContent = open ? "Nothing for you just now" : `Every ${session.field ?? "cell"} is answered`;
  const waiting = hasSkipped ? "You skipped them, or other people have them." : "Other people have them. They come to you if they are left.";
  byId("rest-text").textContent = open ? `Cells still open: ${open.toLocaleString()}. ${waiting}` : "The answers are saved.";
  byId("again").hidden = !hasSkipped;
}

function showQuestion() {
  const { field, given, multi_valued, cells, details, name, text, evidence, choices } = question;
  let prompt = multi_valued ? `${field}: choose all that apply` : `Which ${field}?`;
  if (given.length) prompt = `The table has ${field} “${given.join(", ")}”. Keep it, or change it?`;
  if (question.answer) prompt = `${field} was answered: “${question.answer.join(", ")}”. Keep it, or change it?`;
  byId("prompt").textContent = prompt;
  byId("text").replaceChildren(...marked(text, evidence?.words ?? []));
  byId("why").textContent = evidence && evidenceText(evidence) ? `${choices[0].value}: ${evidenceText(evidence)}` : "";
  showCells(cells.filter(cell => cell.field !== field));
  const facts = [["file", name], ...Object.entries(details)];
  byId("details").replaceChildren(...facts.flatMap(([header, text]) => [element("dt", {}, header), element("dd", {}, text)]));
  if (!isTyping()) document.activeElement.blur();
  document.querySelector("main").scrollTop = 0;
  offer();
}

// A wide table has many fields that a product lacks. They would push the question off the screen.
function showCells(cells) {
  const blanks = cells.filter(cell => !cell.value);
  const folded = blanks.length > MOST_BLANKS_ON_SHOW ? blanks : [];
  const summary = element("summary", { className: "quiet" }, `${folded.length} blank fields`);
  const more = element("details", { hidden: !folded.length }, summary, element("div", {}, ...folded.map(cellButton)));
  byId("cells").replaceChildren(...cells.filter(cell => !folded.includes(cell)).map(cellButton), more);
}

function cellButton({ field, value, source }) {
  const note = { guessed: ", filled", answered: ", answered", open: ", to ask" }[source] ?? "";
  const onclick = () => act(() => detour({ wanted: [question.photo, field] }));
  return element("button", { title: `Change ${field}`, onclick }, element("span", { className: "quiet" }, field + note), value || "blank");
}

function clearTyping() {
  byId("find").value = "";
  offer();
}

// What was typed comes first, as a new value if need be. Then come the values that start with it, and that hold its words.
function matching(text) {
  const wanted = fold(text);
  if (wanted === "does not apply") return [{ value: NOT_APPLICABLE }];
  const rank = value => fold(value) === wanted ? 0 : fold(value).startsWith(wanted) ? 1 : 2;
  const found = question.values.filter(value => wanted.split(" ").every(word => fold(value).includes(word)));
  found.sort((first, second) => rank(first) - rank(second));
  const choices = found.slice(0, MOST_MATCHES).map(value => question.choices.find(choice => choice.value === value) ?? { value });
  return found.length && rank(found[0]) === 0 ? choices : [{ value: text.trim(), isNew: true }, ...choices];
}

const isTyping = () => byId(screen ? "other" : "find").value.trim() !== "";

function offer() {
  if (!question) return;
  offered = isTyping() ? matching(byId("find").value) : question.choices;
  cursor = 0;
  showChoices();
}

function showChoices() {
  byId("choices").replaceChildren(...offered.map((choice, place) => {
    const notes = [choice.isNew && "add as a new value", choice.given && "in the table", question.answer?.includes(choice.value) && "answered"];
    if (typeof choice.confidence === "number") notes.push(percent(choice.confidence));
    const key = isTyping() || hasNumbers() || place > 8 ? "" : element("kbd", {}, place + 1);
    const note = element("span", { className: "quiet" }, notes.filter(Boolean).join(", "));
    const copied = choice.is_new ? element("span", { className: "new" }, "new, from the text") : "";
    const button = element("button", { onclick: () => choose(choice), disabled: !isReady() }, key, element("span", { className: "value" }, choice.value), copied, note);
    const showsSet = question.multi_valued && !isTyping();
    if (showsSet) button.ariaPressed = Boolean(choice.chosen);
    button.classList.toggle("current", showsSet ? Boolean(choice.chosen) : place === cursor);
    return button;
  }));
}

function showActions() {
  document.body.ariaBusy = String(!isReady());
  for (const button of document.querySelectorAll("#question button, #actions button")) button.disabled = !isReady() || !(question ?? screen);
  byId("accept-text").textContent = screen ? `Accept ${tickedRows().length}` : "Accept";
  if (screen && hasUnseenRows()) byId("accept-text").textContent = "More rows";
  byId("screen-absent").disabled = !isReady() || !tickedRows().length;
  if (screen) byId("accept").disabled = byId("screen-absent").disabled || !screenValues().length;
  byId("undo").disabled = !isReady() || !session.history.length || !byId("login").hidden;
  const hasValue = Boolean(question?.answer ?? question?.given.length);
  byId("keep").hidden = !hasValue;
  byId("empty").hidden = !hasValue;
}

function choose(choice) {
  if (busy || !choice) return;
  if (!question.multi_valued || (isTyping() && choice.value === NOT_APPLICABLE)) {
    act(() => answer([choice.value]));
    return;
  }
  choice.chosen = isTyping() || !choice.chosen;
  if (!question.choices.includes(choice)) question.choices.push(choice);
  if (!question.values.includes(choice.value)) question.values.push(choice.value);
  ticks.set(cellKey(question), question.choices);
  document.activeElement.blur();
  clearTyping();
}

// Where most values start with a digit, as sizes do, a digit is always typed.
const hasNumbers = () => 2 * question.values.filter(value => /^\d/.test(value)).length > question.values.length;

function forgetDigit() {
  clearTimeout(digitTimer);
  digitTimer = null;
}

// Elsewhere it is typed too, and chooses a suggestion only if nothing follows it: "3" does, and "3D Print" does not.
function awaitMore() {
  forgetDigit();
  digitTimer = setTimeout(takeDigits, DIGIT_MILLISECONDS);
}

function takeDigits() {
  const digits = [...byId("find").value];
  forgetDigit();
  showActions();
  if (digits.join("") === "0" && !byId("keep").hidden) byId("keep").click();
  if (!digits.every(digit => question.choices[digit - 1])) return;
  stopTyping();
  for (const digit of digits) choose(question.choices[digit - 1]);
}

function accept() {
  if (digitTimer) {
    takeDigits();
    if (busy) return;
  }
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

function escape() {
  if (isTyping() || !returnTo) stopTyping();
  else act(() => goBackTo(returnTo));
}

// Letters are for typing, so no command has one.
function commandFor({ key, target, ctrlKey, metaKey, altKey }) {
  const press = id => () => byId(id).hidden || byId(id).click();
  if ((ctrlKey || metaKey) && key === "z" && !isTyping()) return press("undo");
  if (ctrlKey || metaKey || altKey) return null;
  if (key === "ArrowLeft" && !isTyping()) return press("undo");
  if (screen) return screenCommandFor(key, target, press);
  if (!question) return null;
  if (key === "Enter") return target.closest("button, a, summary") ? null : accept;
  if (key === "ArrowDown") return () => moveCursor(1);
  if (key === "ArrowUp") return () => moveCursor(-1);
  if (key === "Escape") return escape;
  if (key === "ArrowRight" && !isTyping()) return press("skip");
  if (target === byId("find")) return null;
  if (key === "/") return () => byId("find").focus();
  if (key === "-") return press("absent");
  if (key === "Delete") return press("empty");
  return null;
}

function screenCommandFor(key, target, press) {
  if (key === "Enter") return target.closest("button, a") ? null : press("accept");
  if (key === "ArrowRight" && !isTyping()) return press("skip");
  if (target === byId("other")) return null;
  if (key === "ArrowDown") return () => moveAmongRows(1);
  if (key === "ArrowUp") return () => moveAmongRows(-1);
  if (key === "0") return tickAllOrNone;
  if (key === "-") return press("screen-absent");
  if (key === "/") return () => byId("other").focus();
  if (/^\S$/u.test(key)) byId("other").focus();
  return null;
}

addEventListener("keydown", event => {
  if (!byId("login").hidden || event.isComposing || event.target.matches("#row, #field")) return;
  const command = commandFor(event);
  if (command) {
    if (command !== accept) forgetDigit();
    event.preventDefault();
    if (!event.repeat && !busy && (isReady() || isTyping() || command === escape)) command();
  } else if (question && /^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    const isShortcut = event.target !== byId("find") && !isTyping() && isReady() && !hasNumbers();
    const isFurtherTick = digitTimer && question.multi_valued;
    if (/^\d$/.test(event.key) && (isShortcut || isFurtherTick)) awaitMore();
    else forgetDigit();
    byId("find").focus();
  } else if (event.key === " " || event.key === "Backspace") {
    forgetDigit();
  }
  showActions();
});

const start = () => act(() => session.unsent ? sendUnsent() : ask());

byId("find").oninput = offer;
byId("accept").onclick = () => screen ? answerIfSeen(screenValues()) : accept();
byId("screen-absent").onclick = () => answerIfSeen([NOT_APPLICABLE]);
byId("tick-all").onclick = tickAllOrNone;
byId("screen").onchange = byId("other").oninput = showActions;
byId("field").onchange = () => narrow({ field: byId("field").value || null });
byId("singly").onclick = () => narrow({ alike: false });
byId("alike").onclick = () => narrow({ alike: true });
byId("keep").onclick = () => act(() => answer(question.answer ?? question.given));
byId("absent").onclick = () => act(() => answer([NOT_APPLICABLE]));
byId("empty").onclick = () => act(() => answer([EMPTIED]));
byId("get-table").onclick = () => act(() => download("table"));
byId("get-changes").onclick = () => act(() => download("changes"));
byId("finding").onsubmit = event => {
  event.preventDefault();
  act(() => detour({ find: byId("row").value.trim() }));
};
byId("skip").onclick = () => act(screen ? skipScreen : skip);
byId("undo").onclick = () => act(undo);
byId("again").onclick = () => act(() => {
  session.skipped = [];
  return ask();
});
byId("login").onsubmit = event => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  say("");
  start();
};
addEventListener("pagehide", () => fetch("api/queue/hold", { ...request({ person, photo: null }), keepalive: true }).catch(() => {}));
setInterval(keepPhoto, HOLD_MILLISECONDS);
start();
