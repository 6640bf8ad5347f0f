export const byId = id => document.getElementById(id);
export const SECONDS_TO_ANSWER = 30;

// Strings become text nodes, so a label or a file name is never read as markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Confidences crowd at the ends, where their digits say nothing.
export function percent(share) {
  if (share > 0.99) return "over 99%";
  return share < 0.01 ? "under 1%" : `${Math.round(100 * share)}%`;
}

// The text in pieces, with these words marked. Scripts without spaces have no word boundaries.
export function marked(text, words) {
  if (!words.length) return [text];
  const edge = "[\\p{sc=Latin}\\p{sc=Cyrillic}\\p{sc=Greek}]";
  const patterns = words.map(word => {
    const escaped = word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
    return new RegExp(edge, "u").test(word) ? `(?<!${edge})${escaped}(?!${edge})` : escaped;
  });
  const pieces = text.split(new RegExp(`(${patterns.join("|")})`, "iu"));
  return pieces.map((piece, place) => place % 2 ? element("mark", {}, piece) : piece);
}

export function evidenceText({ words, photo, cells, similar }) {
  const sources = [words.length && `“${words.join(" ")}”`, photo && "the photo", ...cells.map(name => `its ${name}`)];
  if (similar) sources.push(`the similar product “${similar}”`);
  return sources.some(Boolean) ? `from ${sources.filter(Boolean).join(", ")}` : "";
}
