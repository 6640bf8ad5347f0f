import { byId, element } from "./common.js";
import { callForJson, setToken } from "./calls.js";
import { offerSearch } from "./search.js";
import "./tagging.js";

async function start() {
  try {
    const labels = await callForJson("api/labels");
    const fields = labels.fields.map(field => `${field.name} (${field.values.length})`).join(", ");
    const searchable = labels.images ? `${labels.images.toLocaleString()} products to search.` : "To search, start the server with --images.";
    byId("about").textContent = `Tags ${fields}. ${searchable}`;
    byId("login").hidden = true;
    byId("tagging").hidden = false;
    byId("titling").hidden = !labels.inputs.text.length;
    byId("drop").hidden = byId("title-hint").hidden = !labels.inputs.photo;
    byId("queue").hidden = !labels.queue;
    if (labels.images) offerSearch(labels.fields);
  } catch (error) {
    if (error.status !== 401) byId("about").replaceChildren(error.message, " ", element("button", { className: "plain", onclick: start }, "Try again"));
  }
}

byId("login").onsubmit = event => {
  event.preventDefault();
  setToken(byId("token").value.trim());
  start();
};
start();
