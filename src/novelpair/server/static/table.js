// The page on which a table is uploaded and filled. The server keeps all of the work, so this only shows its status.
import { byId, element } from "./common.js";
import { call, callForJson, setToken } from "./calls.js";

const POLL_MILLISECONDS = 500;
const SECONDS_FOR_AN_UPLOAD = 120;
const SECONDS_FOR_A_DOWNLOAD = 3600;
const USES = { field: "Fill", text: "Read as text", photos: "Read as photos", "": "Leave alone" };

let work = null;
let mostBytes = Infinity;
let poll = null;
const count = number => number.toLocaleString();

function fail(message) {
  byId("error").textContent = message ?? "";
  byId("error").hidden = !message;
  if (message) scrollTo(0, 0);
}

function showOnly(...ids) {
  for (const section of document.querySelectorAll("section")) section.hidden = !ids.includes(section.id);
}

function showStep({ text, share, seconds }) {
  if (byId("step").textContent !== text) byId("step").textContent = text;
  if (share === null) byId("bar").removeAttribute("value");
  else byId("bar").value = share;
  byId("seconds").textContent = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")} so far.`;
  showOnly("running");
}

function fieldText({ blanks, values, accuracy, commonest }) {
  const counts = `${blanks ? `${count(blanks)} blanks` : "No blanks, but it helps with the others"}. ${count(values)} values.`;
  return accuracy === null ? counts : `${counts} A quick trial got ${Math.round(accuracy)}% right, against ${Math.round(commonest)}% for the commonest value.`;
}

function columnLine([name, about]) {
  const uses = name === work.proposed.photos ? ["photos", ""] : ["field", "text", ""];
  const options = uses.map(value => element("option", { value, selected: value === (work.uses[name] ?? "") }, USES[value]));
  const select = element("select", { name, ariaLabel: name }, ...options);
  return element("div", { className: "column" }, element("b", {}, name), element("span", { className: "quiet" }, about), select);
}

function showColumns() {
  const { fields, text, photos, passed_over } = work.proposed;
  const passedOver = Object.entries(passed_over).map(([name, reason]) => [name, `Passed over: ${reason}.`]);
  const lines = [
    ...fields.map(field => [field.name, fieldText(field)]),
    ...text.map(name => [name, "Its words are evidence."]),
    ...photos ? [[photos, "Its photos are evidence."]] : [],
    ...passedOver.filter(([name]) => Object.hasOwn(work.uses, name)),
  ];
  const others = passedOver.filter(([name]) => !Object.hasOwn(work.uses, name));
  byId("columns").replaceChildren(...lines.map(columnLine));
  byId("other-columns").replaceChildren(...others.map(columnLine));
  byId("others").firstChild.textContent = `${others.length} other column(s), and why they are left alone`;
  byId("others").hidden = !others.length;
  byId("others").open = !fields.length;
  byId("back").hidden = !work.summary;
  showOnly("choosing", "uploading");
}

function showList(id, title, items) {
  byId(id).hidden = !items.length;
  byId(id).firstChild.textContent = `${title} (${items.length})`;
  byId(id).lastChild.replaceChildren(...items.map(item => element("li", {}, item)));
}

function summaryLine({ name, blanks, filled, expected_right, not_applicable, left }, open) {
  const link = element("a", { href: `queue.html?alike&field=${encodeURIComponent(name)}`, title: `Settle ${name}` }, count(left));
  const cells = [...[blanks, filled, expected_right, not_applicable].map(count), left && open[name] ? link : count(left)];
  return element("tr", {}, element("th", { scope: "row" }, name), ...cells.map(cell => element("td", {}, cell)));
}

function showResult({ fields, passed_over, warnings }, { answered, cells, open }) {
  byId("summary").replaceChildren(...fields.map(field => summaryLine(field, open)));
  const asked = `The queue has the cells that are left, and spot checks of filled ones: ${count(answered)} of ${count(cells)} are answered.`;
  byId("queue-text").textContent = `${cells ? asked : "Nothing is left to settle."} You can download at any time.`;
  byId("settle").hidden = answered === cells;
  showList("passed-over", "Columns passed over", Object.entries(passed_over).map(([name, reason]) => `${name}: ${reason}`));
  showList("warnings", "Notes on your table", warnings);
  showOnly("result", "uploading");
}

function show(status) {
  work = status.work;
  byId("login").hidden = true;
  byId("about").textContent = "Fills the blanks of your catalogue.";
  byId("upload-title").textContent = work ? "Another table" : "Start with your table";
  for (const name of document.querySelectorAll(".name")) name.textContent = work?.name;
  fail(status.error);
  if (status.step) {
    showStep(status.step);
    refreshSoon();
  } else if (work?.summary && status.progress) showResult(work.summary, status.progress);
  else if (work) showColumns();
  else showOnly("uploading");
}

function refreshSoon() {
  clearTimeout(poll);
  poll = setTimeout(refresh, POLL_MILLISECONDS);
}

async function refresh() {
  try {
    if (mostBytes === Infinity) mostBytes = await callForJson("api/table/limit");
    byId("limit").textContent = mostBytes / 2 ** 20;
    show(await callForJson("api/table"));
  } catch (error) {
    if (error.status === 401) return showOnly();
    fail(error.message);
    refreshSoon();
  }
}

async function send(url, options) {
  try {
    show(await callForJson(url, { method: "POST", ...options }));
  } catch (error) {
    if (byId("choosing").hidden) await refresh();  // Otherwise the person's choices stay as they are.
    fail(error.message);
  }
}

function upload(file) {
  if (!file || byId("uploading").hidden) return;
  if (file.size > mostBytes) return fail(`${file.name} is larger than ${mostBytes / 2 ** 20} MiB. Use novelpair fill for it.`);
  fail(null);
  showStep({ text: `Sending ${file.name}`, share: null, seconds: 0 });
  send(`api/table?name=${encodeURIComponent(file.name)}`, { body: file, seconds: SECONDS_FOR_AN_UPLOAD });
}

function fill() {
  const chosen = [...document.querySelectorAll(".column select")].filter(select => select.value);
  const uses = Object.fromEntries(chosen.map(select => [select.name, select.value]));
  send("api/table/fill", { body: new Blob([JSON.stringify({ uses })], { type: "application/json" }) });
}

async function download(which) {
  byId("downloaded").textContent = "Writing the file…";
  try {
    const response = await call(`api/queue/downloads/${which}`, { seconds: SECONDS_FOR_A_DOWNLOAD });
    const name = response.headers.get("Content-Disposition").split('"')[1];
    element("a", { href: URL.createObjectURL(await response.blob()), download: name }).click();
    byId("downloaded").textContent = `Downloaded ${name}.`;
  } catch (error) {
    byId("downloaded").textContent = "";
    fail(error.message);
  }
}

byId("login").onsubmit = event => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  refresh();
};
byId("file").onchange = () => {
  upload(byId("file").files[0]);
  byId("file").value = "";  // The same file may be chosen again, once it is corrected.
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, event => {
    event.preventDefault();
    byId("drop").classList.toggle("over", kind === "dragover");
    if (kind === "drop") upload(event.dataTransfer.files[0]);
  });
}
byId("fill").onclick = fill;
byId("change").onclick = showColumns;
byId("back").onclick = refresh;
byId("get-table").onclick = () => download("table");
byId("get-changes").onclick = () => download("changes");
refresh();
