// Searches the collection. The search is kept in the address, so Back and a reload work.
import { byId, element, percent } from "./common.js";
import { callForJson, picture } from "./calls.js";

const RESULTS_AT_ONCE = 16;
const MOST_OFFSET = 2000;
let latestSearch = 0;
let shownSearch = null;
let like = null;  // The photo that results should resemble: { name, id } in the index, or an uploaded { name, file }.

const filters = () => [...byId("filters").querySelectorAll("select")];

export function offerSearch(fields) {
  byId("filters").replaceChildren(...fields.map(({ name, values }) => {
    const options = values.map(value => new Option(value, `${name}=${value}`));
    return element("label", {}, name, element("select", { name, onchange: search }, new Option("any", ""), ...options));
  }));
  byId("searching").hidden = false;
  restore();
}

export function similarButton(photo) {
  const onclick = () => {
    byId("search").reset();
    setLike(photo);
    search();
    byId("query").focus({ preventScroll: true });
  };
  return element("button", { className: "plain similar", ariaLabel: `Similar to ${photo.name}`, onclick }, "Similar");
}

function setLike(photo) {
  like = photo;
  byId("like").hidden = !photo;
  if (!photo) return;
  byId("like-photo").replaceChildren(picture(photo.file ?? `api/images/${photo.id}`));
  byId("like-name").textContent = photo.name;
}

function resultFigure(hit, place) {
  const rank = element("div", {}, element("b", {}, `#${place + 1}`), ` ${percent(hit.score)}`);
  return element("figure", {}, picture(hit.url, hit.path), element("figcaption", {}, rank, hit.path), similarButton({ name: hit.path, id: hit.id }));
}

function termText({ words, field, values }) {
  if (!field) return `“${words}”`;
  if (words?.startsWith("not ")) return `${field}: ${words}`;
  return `${field}: ${values.join(" or ")}${words ? "" : " (as in the photo)"}`;
}

function showFound({ understood, nothing_fits, seen }) {
  const terms = understood.map(termText).join("; ");
  let heading = terms ? `Best matches for ${terms} ` : "The most similar photos ";
  if (nothing_fits) heading = `Nothing fits ${terms}. These come nearest. `;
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
    const found = await callForJson(`api/search?${shownSearch.parameters}&top_k=${RESULTS_AT_ONCE}&offset=${offset}`, shownSearch.options);
    if (number !== latestSearch) return;
    showFound(found);
    const figures = found.results.map((hit, place) => resultFigure(hit, offset + place));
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
  setLike(history.state?.like ?? (parameters.has("like") ? { name: "this photo", id: Number(parameters.get("like")) } : null));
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
