const byId = id => document.getElementById(id);
const percent = share => `${Math.round(100 * share)}%`;
const phrase = (...names) => names.filter(Boolean).join(" ");
let token = "";
const RESULTS_AT_ONCE = 16;
let latestSearch = 0;
let shownSearch = null;
let like = null;  // The photo that results should resemble: { name, id } in the index, or an uploaded { name, file }.
const uploads = { given: 0, tagged: 0, failed: 0 };
let uploadQueue = Promise.resolve();

// Strings become text nodes, so a label or a file name is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const newMark = seen => seen ? "" : element("span", { className: "new" }, "never seen in training");

const noPreview = image => image.replaceWith(element("div", { className: "quiet absent" }, "No preview"));

function show(image, blob) {
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => {  // Most browsers cannot draw HEIC or TIFF.
    URL.revokeObjectURL(image.src);
    noPreview(image);
  };
  image.src = URL.createObjectURL(blob);
}

function askForToken() {
  byId("login").hidden = false;
  byId("token").focus();
  byId("about").textContent = token ? "That token is wrong, or the server has a new one." : "This server needs its token.";
}

function noAnswer() {
  throw new Error("The server does not answer. Check that it is running.");
}

async function call(url, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(url, { ...options, headers }).catch(noAnswer);
  if (response.ok) return response;
  if (response.status === 401) askForToken();
  const { detail } = await response.json().catch(() => ({}));
  let message = typeof detail === "string" ? detail : `The server answered with error ${response.status}.`;
  if (response.status === 401) message = "Enter the server's token, and try again.";
  throw Object.assign(new Error(message), { status: response.status });
}

async function callForJson(url, options) {
  const response = await call(url, options);
  return response.json().catch(noAnswer);
}

function offerFilters(fields) {
  byId("filters").replaceChildren(...fields.map(({ name, values }) => {
    const options = values.map(value => new Option(value, `${name}=${value}`));
    return element("label", {}, name, element("select", { name }, new Option("any", ""), ...options));
  }));
}

async function start() {
  try {
    const labels = await callForJson("api/labels");
    offerFilters(labels.fields);
    const fields = labels.fields.map(field => `${field.name} (${field.values.length})`).join(", ");
    const searchable = labels.images ? `${labels.images.toLocaleString()} photos to search.` : "To search, start the server with --images.";
    byId("about").textContent = `Tags ${fields}. ${searchable}`;
    byId("login").hidden = true;
    byId("tagging").hidden = false;
    byId("searching").hidden = !labels.images;
    byId("queue").hidden = !labels.queue;
  } catch (error) {
    if (error.status !== 401) byId("about").textContent = error.message;
  }
}

function pairList(prediction) {
  const tags = prediction.suggestions.length ? prediction.suggestions : prediction.tags;
  const list = element("ol", {});
  for (const [rank, { attribute, object, confidence, seen }] of tags.entries()) {
    const mark = rank ? (seen ? "" : "(new)") : newMark(seen);
    list.append(element("li", {}, `${phrase(attribute, object)} ${percent(confidence)} `, mark));
  }
  return list;
}

function fieldList(prediction) {
  const list = element("dl", {});
  for (const [name, { value, confidence, accepted }] of Object.entries(prediction.fields)) {
    const status = element("span", { className: accepted ? "accepted" : "review" }, accepted ? "accepted" : "for review");
    list.append(element("dt", {}, name), element("dd", {}, `${[value].flat().join(", ")} ${percent(confidence)} `, status));
  }
  return list;
}

function showProgress() {
  const { given, tagged, failed } = uploads;
  const done = tagged + failed;
  const progress = done < given ? `Tagging ${done + 1} of ${given}…` : `Tagged ${tagged} photo${tagged === 1 ? "" : "s"}.`;
  byId("tag-status").textContent = progress + (failed ? ` ${failed} failed.` : "");
}

async function tagOne(file) {
  const query = new URLSearchParams({ top_k: 3, min_precision: byId("precision").value });
  const body = new FormData();
  body.append("files", file);
  const image = element("img", { alt: "" });
  const outcome = element("div", {});
  try {
    const { predictions: [prediction] } = await callForJson(`api/predict?${query}`, { method: "POST", body });
    if (prediction.unfamiliar) outcome.append(element("div", { className: "unfamiliar" }, "This photo is unlike the training photos."));
    outcome.append(pairList(prediction), fieldList(prediction));
    if (!byId("searching").hidden) outcome.append(similarButton({ name: file.name, file }));
    uploads.tagged += 1;
  } catch (error) {
    outcome.append(element("div", { className: "failed" }, error.message));
    uploads.failed += 1;
  }
  outcome.append(element("div", { className: "quiet" }, file.name));
  byId("tags").prepend(element("article", {}, image, outcome));
  show(image, file);
  showProgress();
}

// Photos that come while others are being tagged join the same count.
function tag(files) {
  if (!files.length) return;
  if (uploads.tagged + uploads.failed === uploads.given) Object.assign(uploads, { given: 0, tagged: 0, failed: 0 });
  uploads.given += files.length;
  showProgress();
  for (const file of files) uploadQueue = uploadQueue.then(() => tagOne(file));
}

// Scores lean high and crowd at the ends, where their digits say nothing. The rank gives the order there.
function scoreText(score) {
  if (score > 0.99) return "over 99%";
  if (score < 0.01) return "under 1%";
  return percent(score);
}

function indexedImage(url, alt) {
  const image = element("img", { alt });
  call(url).then(response => response.blob()).then(blob => show(image, blob), () => noPreview(image));
  return image;
}

function resultFigure(hit, place) {
  const rank = element("div", {}, element("b", {}, `#${place + 1}`), ` ${scoreText(hit.score)}`);
  const similar = similarButton({ name: hit.path, id: hit.id, url: hit.url });
  return element("figure", {}, indexedImage(hit.url, hit.path), element("figcaption", {}, rank, hit.path), similar);
}

function similarButton(photo) {
  const button = element("button", { className: "plain similar", ariaLabel: `Similar to ${photo.name}` }, "Similar");
  button.addEventListener("click", () => {
    byId("search").reset();
    setLike(photo);
    search();
    byId("query").focus({ preventScroll: true });
    byId("searching").scrollIntoView();
  });
  return button;
}

function setLike(photo) {
  like = photo;
  byId("like").hidden = !photo;
  if (!photo) return;
  const image = photo.file ? element("img", { alt: "" }) : indexedImage(photo.url, "");
  byId("like-photo").replaceChildren(image);
  byId("like-name").textContent = photo.name;
  if (photo.file) show(image, photo.file);
}

function termText({ words, field, values }) {
  if (!field) return `“${words}”`;
  return `${field}: ${values.join(" or ")}${words ? "" : " (as in the photo)"}`;
}

// The form as it is now. Further pages repeat this, whatever is typed in the meantime.
function currentSearch() {
  const parameters = new URLSearchParams();
  const words = byId("query").value.trim();
  if (words) parameters.set("query", words);
  for (const filter of byId("filters").querySelectorAll("select")) {
    if (filter.value) parameters.append("where", filter.value);
  }
  if (!like?.file) {
    if (like) parameters.set("like", like.id);
    return parameters.size ? { parameters } : null;
  }
  const body = new FormData();
  body.append("like", like.file);
  return { parameters, options: { method: "POST", body } };
}

async function showNextResults() {
  latestSearch += 1;
  const number = latestSearch;
  const offset = byId("results").children.length;
  byId("search-status").textContent = "Searching…";
  try {
    if (!shownSearch) throw new Error("Type some words, or choose a value.");
    const url = `api/search?${shownSearch.parameters}&top_k=${RESULTS_AT_ONCE}&offset=${offset}`;
    const found = await callForJson(url, shownSearch.options);
    if (number !== latestSearch) return;
    const understood = found.understood.map(termText).join("; ");
    byId("search-status").replaceChildren(understood ? `Best matches for ${understood} ` : "The most similar photos ", newMark(found.seen));
    byId("results").append(...found.results.map((hit, place) => resultFigure(hit, offset + place)));
    byId("more").hidden = found.results.length < RESULTS_AT_ONCE;
  } catch (error) {
    if (number === latestSearch) byId("search-status").textContent = error.message;
  }
}

function search() {
  shownSearch = currentSearch();
  byId("results").replaceChildren();
  byId("more").hidden = true;
  showNextResults();
}

byId("login").addEventListener("submit", event => { event.preventDefault(); token = byId("token").value; start(); });
byId("search").addEventListener("submit", event => { event.preventDefault(); search(); });
byId("more").addEventListener("click", showNextResults);
byId("unlike").addEventListener("click", () => { setLike(null); search(); byId("query").focus(); });
byId("files").addEventListener("change", event => { tag([...event.target.files]); event.target.value = ""; });
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, event => {
    event.preventDefault();
    byId("drop").classList.toggle("over", name === "dragover");
    if (name === "drop") tag([...event.dataTransfer.files]);
  });
}
start();
