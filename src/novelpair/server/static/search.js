// Searches the collection. The search is kept in the address, so Back and a reload work.
import { byId, element, percent } from "./common.js";
import { callForJson, picture } from "./calls.js";

const RESULTS_AT_ONCE = 16;
const MOST_OFFSET = 2000;
let latestSearch = 0;
let shownSearch = null;
let like = null;  // What results should resemble: { name, id, url } in the index, or a card's { name, file, text }.

const filters = () => [...byId("filters").querySelectorAll("select")];

export function offerSearch(fields) {
  byId("filters").replaceChildren(...fields.map(({ name, values }) => {
    const options = values.map(value => new Option(value, `${name}=${value}`));
    return element("label", {}, name, element("select", { name, onchange: search }, new Option("any", ""), ...options));
  }));
  byId("searching").hidden = false;
  restore();
}

export function similarButton(example) {
  const onclick = () => {
    byId("search").reset();
    setLike(example);
    search();
    byId("query").focus({ preventScroll: true });
  };
  return element("button", { className: "plain similar", ariaLabel: `Similar to ${example.name}`, onclick }, "Similar");
}

function setLike(example) {
  like = example;
  byId("like").hidden = !example;
  if (!example) return;
  const photo = example.file ?? example.url;
  byId("like-photo").replaceChildren(photo ? picture(photo) : "");
  byId("like-name").textContent = example.name;
}

// Beside results with photos, one without has a box in its place.
function resultFigure({ id, path, url, score, row_id, row, title }, place, hasPhotos) {
  const name = title ?? path ?? row_id ?? `row ${row}`;
  const rank = element("div", {}, element("b", {}, `#${place + 1}`), ` ${percent(score)}`);
  const origin = row ? element("p", { className: "origin" }, row_id ? `${row_id}, row ${row}` : `row ${row}`) : "";
  const absent = hasPhotos ? element("div", { className: "quiet absent" }, "No photo") : "";
  const caption = element("figcaption", {}, rank, title ?? path ?? "", origin);
  return element("figure", {}, url ? picture(url, path) : absent, caption, similarButton({ name, id, url }));
}

function termText({ words, field, values }) {
  if (!field) return `“${words}”`;
  if (words?.startsWith("not ")) return `${field}: ${words}`;
  return `${field}: ${values.join(" or ")}${words ? "" : ` (as in the ${like?.file || like?.url ? "photo" : "example"})`}`;
}

function showFound({ understood, nothing_fits, seen, results }) {
  const terms = understood.map(termText).join("; ");
  let heading = terms ? `Best matches for ${terms} ` : "The most similar photos ";
  if (nothing_fits) heading = `Nothing fits ${terms}. ${results.length ? "These come nearest. " : ""}`;
  byId("search-status").replaceChildren(heading, seen ? "" : element("span", { className: "new" }, "never seen in training"));
}

function showFailure({ message, didYouMean }) {
  const onclick = () => {
    byId("query").value = didYouMean;
    search();
  };
  byId("search-status").replaceChildren(message, " ", didYouMean ? element("button", { className: "plain", onclick }, `Search for “${didYouMean}”`) : "");
}

// The form as it is now. Further pages repeat this, whatever is typed in the meantime.
function currentSearch() {
  const parameters = new URLSearchParams();
  const words = byId("query").value.trim();
  if (words) parameters.set("query", words);
  for (const filter of filters()) {
    if (filter.value) parameters.append("where", filter.value);
  }
  if (!like?.file && !like?.text) {
    if (like) parameters.set("like", like.id);
    return parameters.size ? { parameters } : null;
  }
  const body = new FormData();
  if (like.file) body.append("like", like.file);
  if (like.text) body.append("text", like.text);
  return { parameters, options: { method: "POST", body } };
}

async function showNextResults() {
  latestSearch += 1;
  const number = latestSearch;
  const offset = byId("results").children.length;
  byId("search-status").textContent = "Searching…";
  try {
    if (!shownSearch) throw new Error("Type some words, or choose a value.");
    const found = await callForJson(`api/search?${shownSearch.parameters}&top_k=${RESULTS_AT_ONCE}&offset=${offset}`, shownSearch.options);
    if (number !== latestSearch) return;
    showFound(found);
    if (!offset) byId("results").classList.toggle("rows", !found.results.some(hit => hit.url));
    const hasPhotos = !byId("results").classList.contains("rows");
    const figures = found.results.map((hit, place) => resultFigure(hit, offset + place, hasPhotos));
    byId("results").append(...figures);
    byId("more").hidden = figures.length < RESULTS_AT_ONCE || offset + figures.length > MOST_OFFSET;
    byId("end").hidden = !byId("more").hidden;
    if (offset) figures[0]?.querySelector("button").focus();
    else figures[0]?.scrollIntoView({ block: "nearest" });
  } catch (error) {
    if (number !== latestSearch) return;
    showFailure(error);
    if (shownSearch) byId("search-status").scrollIntoView({ block: "nearest" });
  }
}

function show() {
  shownSearch = currentSearch();
  byId("results").replaceChildren();
  byId("more").hidden = byId("end").hidden = true;
  showNextResults();
}

function search() {
  show();
  history.pushState({ like }, "", `#${shownSearch?.parameters ?? ""}`);
}

function restore() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const wanted = parameters.getAll("where");
  byId("query").value = parameters.get("query") ?? "";
  for (const filter of filters()) filter.value = [...filter.options].find(option => wanted.includes(option.value))?.value ?? "";
  setLike(history.state?.like ?? (parameters.has("like") ? { name: "an earlier result", id: Number(parameters.get("like")) } : null));
  show();
  if (!shownSearch) byId("search-status").textContent = "";
}

byId("search").onsubmit = event => {
  event.preventDefault();
  search();
};
byId("more").onclick = showNextResults;
byId("unlike").onclick = () => {
  setLike(null);
  search();
  byId("query").focus();
};
addEventListener("popstate", restore);
