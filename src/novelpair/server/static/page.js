const byId = id => document.getElementById(id);
const percent = share => `${Math.round(100 * share)}%`;
const phrase = (...names) => names.filter(Boolean).join(" ");
let token = "";
let latestSearch = 0;

// Strings become text nodes, so a label or a file name is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const newMark = seen => seen ? "" : element("span", { className: "new" }, "never seen in training");

function show(image, blob) {
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => {  // Most browsers cannot draw HEIC or TIFF.
    URL.revokeObjectURL(image.src);
    image.replaceWith(element("div", { className: "quiet" }, "No preview"));
  };
  image.src = URL.createObjectURL(blob);
}

function askForToken() {
  byId("login").hidden = false;
  byId("token").focus();
  byId("about").textContent = token ? "That token is wrong." : "This server needs its token.";
}

async function call(url, options = {}) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(url, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer. Check that it is running.");
  });
  if (response.ok) return response;
  if (response.status === 401) askForToken();
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(typeof detail === "string" ? detail : response.statusText), { status: response.status });
}

function offerLabels(labels) {
  for (const kind of ["attribute", "object"]) {
    byId(kind).replaceChildren(new Option("any", ""), ...labels[`${kind}s`].map(name => new Option(name, name)));
  }
  byId("object").parentElement.hidden = !labels.objects.length;
  const pairFields = [labels.attributes, labels.objects].filter(names => names.length).length;
  for (const field of labels.fields.slice(pairFields)) {
    const options = field.values.map(value => new Option(value, `${field.name}=${value}`));
    byId("attribute").append(element("optgroup", { label: field.name }, ...options));
  }
}

async function start() {
  try {
    const labels = await (await call("api/labels")).json();
    offerLabels(labels);
    const fields = labels.fields.map(field => `${field.name} (${field.values.length})`).join(", ");
    const searchable = labels.images ? `${labels.images.toLocaleString()} photos to search.` : "To search, start the server with --images.";
    byId("about").textContent = `Tags ${fields}. ${searchable}`;
    byId("login").hidden = true;
    byId("tagging").hidden = false;
    byId("searching").hidden = !labels.images;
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

async function tag(files) {
  let failed = 0;
  for (const [number, file] of files.entries()) {
    byId("tag-status").textContent = `Tagging ${number + 1} of ${files.length}…`;
    const query = new URLSearchParams({ top_k: 3, min_precision: byId("precision").value });
    const body = new FormData();
    body.append("files", file);
    const image = element("img", { alt: "" });
    const outcome = element("div", {});
    try {
      const { predictions: [prediction] } = await (await call(`api/predict?${query}`, { method: "POST", body })).json();
      if (prediction.unfamiliar) outcome.append(element("div", { className: "unfamiliar" }, "This photo is unlike the training photos."));
      outcome.append(pairList(prediction), fieldList(prediction));
      show(image, file);
    } catch (error) {
      failed += 1;
      outcome.append(element("div", { className: "failed" }, error.message));
    }
    outcome.append(element("div", { className: "quiet" }, file.name));
    byId("tags").prepend(element("article", {}, image, outcome));
  }
  const tagged = files.length - failed;
  byId("tag-status").textContent = `Tagged ${tagged} photo${tagged === 1 ? "" : "s"}.` + (failed ? ` ${failed} failed.` : "");
}

function resultFigure(hit) {
  const image = element("img", { alt: hit.path });
  call(hit.url).then(response => response.blob()).then(blob => show(image, blob), () => {});
  const score = element("b", {}, `${(100 * hit.score).toFixed(1)}%`);
  return element("figure", { title: hit.path }, image, element("figcaption", {}, score, ` ${hit.path}`));
}

async function search() {
  const query = new URLSearchParams({ attribute: byId("attribute").value, object: byId("object").value, top_k: 16 });
  latestSearch += 1;
  const number = latestSearch;
  byId("results").replaceChildren();
  byId("search-status").textContent = "Searching…";
  try {
    if (!query.get("attribute") && !query.get("object")) throw new Error("Choose an attribute, an object or both.");
    const found = await (await call(`api/search?${query}`)).json();
    if (number !== latestSearch) return;
    const asked = phrase(...found.others, found.attribute, found.object);
    byId("search-status").replaceChildren(`Best matches for ${asked} `, newMark(found.seen));
    byId("results").replaceChildren(...found.results.map(resultFigure));
  } catch (error) {
    if (number === latestSearch) byId("search-status").textContent = error.message;
  }
}

byId("login").addEventListener("submit", event => { event.preventDefault(); token = byId("token").value; start(); });
byId("search").addEventListener("submit", event => { event.preventDefault(); search(); });
byId("files").addEventListener("change", event => { tag([...event.target.files]); event.target.value = ""; });
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, event => {
    event.preventDefault();
    byId("drop").classList.toggle("over", name === "dragover");
    if (name === "drop") tag([...event.dataTransfer.files]);
  });
}
start();
