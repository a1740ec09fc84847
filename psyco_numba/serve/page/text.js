// Putting things into words, and words into the page. Text is only ever set as text.

export const $ = (id) => document.getElementById(id);

/** Leaves equal text alone, which a screen reader would otherwise read again. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** With no share, the bar shows only that work goes on. */
export function fill(bar, share) {
  if (share) bar.value = share;
  else bar.removeAttribute("value");
}

export const percent = (share) => `${Math.round(100 * share)}%`;
export const dimensions = ({ width, height }) => `${width} × ${height}`;

/** One of the library's phrases as a sentence, without the command's flags for a format and a model. */
export function sentence(phrase) {
  const text = phrase.replace(/ -f (\w+)/g, (_, format) => ` ${format.toUpperCase()}`).replace(/ -m (?=\w)/g, " the model ");
  return text && text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

export function bytes(count) {
  const power = Math.min(Math.max(Math.floor(Math.log10(count) / 3), 1), 3);
  return `${Number((count / 1000 ** power).toPrecision(3))} ${"kMG"[power - 1]}B`;
}
