const byId = id => document.getElementById(id);
const percent = share => `${Math.round(100 * share)}%`;
let token = "";

// Strings become text nodes, so a label or a file name is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const newMark = seen => seen ? "" : element("span", { className: "new" }, "never seen in training");

function show(image, blob) {
  image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

async function call(url, options = {}) {
  const response = await fetch(url, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(typeof detail === "string" ? detail : response.statusText), { status: response.status });
}

async function start() {
  try {
    const labels = await (await call("api/labels")).json();
    for (const kind of ["attribute", "object"]) byId(kind).append(...labels[`${kind}s`].map(name => new Option(name, name)));
    byId("about").textContent = `${labels.attributes.length} attributes × ${labels.objects.length} objects` +
      (labels.images ? `, ${labels.images.toLocaleString()} photos to search` : ". To search, start the server with --images.");
    byId("login").hidden = true;
    byId("tagging").hidden = false;
    byId("searching").hidden = !labels.images;
  } catch (error) {
    byId("login").hidden = false;
    byId("token").focus();
    byId("about").textContent = error.status !== 401 ? error.message : token ? "That token is wrong." : "This server needs its token.";
  }
}

async function tag(files) {
  for (const [number, file] of files.entries()) {
    byId("tag-status").textContent = `Tagging ${number + 1} of ${files.length}…`;
    const body = new FormData(), image = element("img", { alt: "" });
    body.append("files", file);
    let outcome;
    try {
      const { predictions } = await (await call("api/predict?top_k=3", { method: "POST", body })).json();
      outcome = element("ol", {}, ...predictions[0].tags.map(({ attribute, object, confidence, seen }, rank) =>
        element("li", {}, `${attribute} ${object} ${percent(confidence)} `, rank ? (seen ? "" : "(new)") : newMark(seen))));
      show(image, file);
    } catch (error) {
      outcome = element("div", { className: "failed" }, error.message);
    }
    byId("tags").prepend(element("article", {}, image, element("div", {}, outcome, element("div", { className: "quiet" }, file.name))));
  }
  byId("tag-status").textContent = `Finished ${files.length} photo${files.length === 1 ? "" : "s"}.`;
}

async function search() {
  const query = new URLSearchParams({ attribute: byId("attribute").value, object: byId("object").value, top_k: 16 });
  try {
    if (!query.get("attribute") && !query.get("object")) throw new Error("Choose an attribute, an object or both.");
    const found = await (await call(`api/search?${query}`)).json();
    byId("search-status").replaceChildren(`Best matches for ${[found.attribute, found.object].filter(Boolean).join(" ")} `, newMark(found.seen));
    byId("results").replaceChildren(...found.results.map(hit => {
      const image = element("img", { alt: hit.path });
      call(hit.url).then(response => response.blob()).then(blob => show(image, blob), () => {});
      return element("figure", { title: hit.path }, image, element("figcaption", {}, element("b", {}, percent(hit.score)), ` ${hit.path}`));
    }));
  } catch (error) {
    byId("search-status").textContent = error.message;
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
