// A list of files, each with its state in words.

import { $, bytes, dimensions, fill, percent, sentence, write } from "./text.js";

const rows = new WeakMap();

/** What a picture is doing: {text, tone, share}, with a share only while there is progress to show. */
export function stateOf({ error, info, sent, job }, result) {
  if (error) return { text: sentence(error), tone: "failed" };
  if (!info && sent === null) return { text: "Waiting" };
  if (!info) return sent < 1 ? { text: `Sending, ${percent(sent)}`, share: sent } : { text: "Reading", share: 0 };
  if (job.running && job.progress === null) return { text: "Waiting" };
  if (job.running) return { text: `Enlarging, ${percent(job.progress)}`, share: job.progress };
  if (job.error) return { text: sentence(job.error), tone: "failed" };
  if (job.cancelled) return { text: "Cancelled" };
  if (result) return { text: `Done, ${bytes(result.bytes)}`, tone: "done" };
  return { text: info.video ? `${info.format} video` : `${dimensions(info)} ${info.format}` };
}

/**
 * Show `pictures` in `list`. Rows are kept, and so is the focus. `describe(picture)` gives its state and
 * {selected, select, remove, action: {icon, label, run}}.
 */
export function renderList(list, pictures, describe) {
  const wanted = new Set(pictures.map((picture) => rows.get(picture)));
  for (const row of [...list.children]) if (!wanted.has(row)) row.remove();
  for (const picture of pictures) {
    if (!rows.has(picture)) rows.set(picture, list.appendChild($("row").content.firstElementChild.cloneNode(true)));
    renderRow(rows.get(picture), picture, describe(picture));
  }
}

function renderRow(row, { file, info, error, thumbnail }, { text, tone = "", share, selected, select, remove, action }) {
  const [pick, act, cross, bar] = row.children;
  const image = row.querySelector("img");
  row.className = selected ? `${tone} selected` : tone;
  write(row.querySelector(".name"), file.name);
  write(row.querySelector(".state"), text);
  pick.querySelector("use").setAttribute("href", error ? "#i-alert" : info?.video ? "#i-film" : "#i-picture");
  if (thumbnail && image.hidden) Object.assign(image, { src: thumbnail, hidden: false });
  Object.assign(pick, { onclick: select, disabled: !select, title: file.name, ariaCurrent: Boolean(selected) });
  Object.assign(cross, { onclick: remove, title: "Remove", ariaLabel: `Remove ${file.name}` });
  act.hidden = !action;
  if (action) {
    Object.assign(act, { onclick: action.run, title: action.label, ariaLabel: `${action.label} ${file.name}` });
    act.querySelector("use").setAttribute("href", `#i-${action.icon}`);
  }
  Object.assign(bar, { hidden: share === undefined, ariaLabel: `Progress of ${file.name}` });
  fill(bar, share);
}
