// Requests of the tagging and search page, and the pictures that it shows.
import { SECONDS_TO_ANSWER, byId, element } from "./common.js";

export function setToken(token) {
  sessionStorage.setItem("token", token);
}

function askForToken() {
  byId("login").hidden = false;
  byId("token").focus();
  byId("about").textContent = sessionStorage.getItem("token") ? "That token is wrong, or the server has a new one." : "This server needs its token.";
}

function noAnswer() {
  throw Object.assign(new Error("The server does not answer. Check that it is running."), { isDown: true });
}

export async function call(url, { seconds = SECONDS_TO_ANSWER, ...options } = {}) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(url, { ...options, headers, signal: AbortSignal.timeout(1000 * seconds) }).catch(noAnswer);
  if (response.ok) return response;
  if (response.status === 401) askForToken();
  const { detail, did_you_mean } = await response.json().catch(() => ({}));
  let message = typeof detail === "string" ? detail : `The server answered with error ${response.status}.`;
  if (response.status === 401) message = "Enter the server's token, and try again.";
  throw Object.assign(new Error(message), { status: response.status, isDown: response.status === 401, didYouMean: did_you_mean });
}

export async function callForJson(url, options) {
  const response = await call(url, options);
  return response.json().catch(noAnswer);
}

// `source` is a file, or the address of an indexed image.
export function picture(source, alt = "") {
  const image = element("img", { alt, onload: () => URL.revokeObjectURL(image.src) });
  image.onerror = () => {  // Most browsers cannot draw HEIC or TIFF.
    URL.revokeObjectURL(image.src);
    image.replaceWith(element("div", { className: "quiet absent" }, "No preview"));
  };
  const loading = source instanceof Blob ? Promise.resolve(source) : call(source).then(response => response.blob());
  loading.then(blob => { image.src = URL.createObjectURL(blob); }, image.onerror);
  return image;
}
