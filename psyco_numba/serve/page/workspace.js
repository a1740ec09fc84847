// The state of the page once it has pictures, and what its buttons do. `render` draws all of it from that state.

import * as api from "./api.js";
import { renderList, stateOf } from "./list.js";
import * as settings from "./settings.js";
import { $, dimensions, fill, percent, sentence, write } from "./text.js";
import * as viewer from "./viewer.js";
import { events, inUnits, Job, Picture, withIds } from "./work.js";

const merger = new Job();
let about;
let pictures = [];
let references = [];
let selected = null;
/** The server's answer on the selected picture: {picture, query, plan} or {picture, query, error}. */
let planned = null;
let planning = null;
/** The download under way: {jobs, request, saving}. */
let download = null;
let failure = "";
let frame = 0;

const usable = (some) => some.filter((picture) => !picture.error);
const announce = (text) => write($("announcer"), text);

export function setUp(server) {
  about = server;
  settings.setUp(about, () => {
    failure = "";
    render();
  });
  events.addEventListener("change", () => (frame ||= requestAnimationFrame(render)));
  $("clear").onclick = () => remove([...pictures, ...references]);
  $("cancel").onclick = cancel;
  $("go").onclick = () => $("go").ariaDisabled === "true" || go();
  $("go-all").onclick = () => $("go-all").ariaDisabled === "true" || save(usable(pictures), true);
  addEventListener("pagehide", () => remove([...pictures, ...references]));
  render();
}

export function add(files, asReferences = false) {
  if (!files.length) return;
  const added = [...files].map((file) => new Picture(file, about.max_bytes));
  const first = !pictures.length;
  (asReferences ? references : pictures).push(...added);
  if (!asReferences) selected = added[0];
  announce(`Added ${added.length > 1 ? `${added.length} files` : files[0].name}`);
  render();
  if (first) $("list").querySelector("button").focus({ preventScroll: true });
}

function remove(gone) {
  const place = pictures.indexOf(selected);
  const wasReference = references.includes(gone[0]);
  for (const picture of gone) picture.dispose();
  [pictures, references] = [pictures, references].map((some) => some.filter((picture) => !gone.includes(picture)));
  if (gone.includes(selected)) selected = pictures[place] ?? pictures.at(-1) ?? null;
  if (!wasReference) merger.reset();
  if (!selected) for (const reference of references.splice(0)) reference.dispose();
  failure = "";
  render();
  $(!selected ? "choose" : wasReference ? "add-reference" : "add").focus();
}

// What the settings ask for.

const jobOf = (picture) => (settings.merging() ? merger : picture.job);

function orderFor(picture) {
  const merging = settings.merging();
  const [kind, files, guides] = merging ? ["merge", usable(pictures), []] : ["upscale", [picture], usable(references)];
  const query = { ...settings.query(), ...(guides.length && settings.refocus() && { refocus: true }) };
  if (!merging && picture.info?.video) delete query.format; // the choices are formats of pictures
  if (merging && files[0]?.info?.video && settings.moment()) query.at = settings.moment();
  const key = JSON.stringify([kind, query, [...files, ...guides].map((each) => each.key)]);
  return { kind, files, references: guides, query, key };
}

/** The result for this picture, if one has been made with the settings as they now stand. */
function resultOf(picture) {
  const { result, order } = jobOf(picture);
  return result && order.key === orderFor(picture).key ? result : null;
}

/** Whether the result must be made whole before any of it can be seen. */
const needsRun = () => settings.merging() || usable(references).length > 0 || (planned?.picture === selected && planned.plan?.preview_share === 0);

async function replan() {
  const [picture, query] = [selected, inUnits(settings.query(), selected)];
  const key = JSON.stringify([picture.key, query]);
  if (key === planning?.key || !settings.valid()) return;
  planning?.request.abort();
  planning = { key, request: new AbortController() };
  const { signal } = planning.request;
  try {
    planned = { picture, query, plan: await withIds([picture], ([id]) => api.json(`files/${id}/plan`, query, signal)) };
  } catch (error) {
    if (signal.aborted) return;
    planned = { picture, query, error: error.message, final: [400, 413].includes(error.status) };
  }
  render();
}

// Making and downloading.

async function go() {
  if (!needsRun() || resultOf(selected)) return save([selected]);
  if (await jobOf(selected).run(orderFor(selected))) announce("The result is ready to compare and download");
}

async function save(chosen, together = false, again = true) {
  const mine = (download = { jobs: chosen.map(jobOf), request: new AbortController() });
  const { signal } = mine.request;
  failure = "";
  const results = (await Promise.all(chosen.map((picture) => jobOf(picture).run(orderFor(picture))))).filter(Boolean);
  mine.saving = true;
  render();
  try {
    if (results.length && !signal.aborted) {
      if (together) await api.save("archive", { file: results.map(({ id }) => id) }, "psyco.zip", signal);
      else await api.save(`files/${results[0].id}`, {}, results[0].name, signal);
      announce(together ? `Downloaded ${results.length} of ${chosen.length} pictures` : `Downloaded ${results[0].name}`);
      if (results.length < chosen.length) failure = `The ZIP file holds ${results.length} of ${chosen.length} pictures`;
    }
  } catch (error) {
    if (error.status === 404 && again) {
      for (const job of mine.jobs) job.reset(); // the result has expired
      return save(chosen, together, false);
    }
    if (!signal.aborted) failure = error.message;
  }
  if (download === mine) download = null;
  render();
}

function cancel() {
  download?.request.abort();
  for (const job of [merger, ...pictures.map((picture) => picture.job)]) job.cancel();
  announce("Cancelled");
  $("go").focus();
}

// Drawing.

function render() {
  cancelAnimationFrame(frame);
  frame = 0;
  $("welcome").hidden = selected !== null;
  $("workspace").hidden = selected === null;
  const answer = planned?.picture === selected ? planned : null;
  const hasClip = pictures.some(({ info }) => info?.video);
  settings.render({ canMerge: hasClip || usable(pictures).length > 1, hasClip, hasReferences: references.length > 0, plan: answer?.plan });
  if (selected?.info?.viewable) replan();
  const result = selected && resultOf(selected);
  renderLists(result);
  if (!selected) return;
  renderView(answer, result);
  renderActions(answer, result);
}

/** What a frame or a reference gave to the result. */
function contribution(picture, result) {
  const { files, references: guides } = jobOf(selected).order;
  const sources = settings.merging() ? files : guides;
  const index = sources.indexOf(picture);
  if (index < 0 || sources.length !== result.coverage.length) return null; // a clip or a stack has many frames
  const { share, reason } = result.coverage[index];
  if (index === result.base) return { text: "The base frame", tone: "done" };
  return reason ? { text: sentence(`Not used: ${reason}`) } : { text: `Used for ${percent(share)} of it`, tone: "done" };
}

function renderLists(result) {
  const merging = settings.merging();
  renderList($("list"), pictures, (picture) => ({
    ...((merging && result && contribution(picture, result)) || stateOf(picture, !merging && resultOf(picture))),
    selected: picture === selected && !(merging && result),
    select() {
      selected = picture;
      render();
    },
    remove: () => remove([picture]),
    action: picture.job.running
      ? { icon: "stop", label: "Cancel", run: () => picture.job.cancel() }
      : picture.info && !merging && { icon: "download", label: "Download", run: () => save([picture]) },
  }));
  renderList($("references"), references, (picture) => ({
    ...((!merging && result && contribution(picture, result)) || stateOf(picture)),
    remove: () => remove([picture]),
  }));
}

function original(picture) {
  const load = (region, signal) => withIds([picture], ([id]) => api.blob(`files/${id}/pixels`, region, signal));
  return { ...picture.info, key: picture.key, load };
}

function stored({ id, width, height }) {
  return { key: id, width, height, load: (region, signal) => api.blob(`files/${id}/pixels`, region, signal) };
}

function preview({ picture, query, plan }) {
  const load = (region, signal) => withIds([picture], ([id]) => api.blob(`files/${id}/preview`, { ...query, ...region }, signal));
  return { ...plan, key: JSON.stringify([picture.key, query]), load, mostShare: plan.preview_share };
}

function renderView(answer, result) {
  const merged = settings.merging() && result;
  if (merged && merger.order.files.length !== result.coverage.length) {
    return viewer.show({ before: stored(result), label: `Merged from ${result.coverage.length} frames` });
  }
  const base = merged ? merger.order.files[result.base] : selected;
  const { file, info, error } = base;
  if (error) return viewer.showMessage({ icon: "alert", title: `Cannot use ${file.name}`, text: sentence(error) });
  if (info && !info.viewable) {
    const [icon, title] = info.video ? ["film", "Video has no preview"] : ["picture", "This picture is too large to show"];
    const model = info.video && !settings.merging() && !settings.query().model ? ` with ${about.video_model},` : "";
    return viewer.showMessage({ icon, title, text: `You can still ${verb().toLowerCase()} it${model} and download the result.` });
  }
  if (!info || !(answer || merged)) return viewer.showMessage({ icon: "picture", title: `Opening ${file.name}`, busy: true });
  const live = !needsRun() && answer.plan;
  const after = live ? preview(answer) : result && stored(result);
  const waiting = jobOf(selected).running ? "The result will appear here" : `Press ${verb()} to see the result`;
  viewer.show({ before: original(base), after, size: after ?? answer.plan, hint: needsRun() ? waiting : "" });
}

const verb = () => (settings.merging() ? "Merge" : "Enlarge");

function renderActions(answer, result) {
  const merging = settings.merging();
  const job = jobOf(selected);
  const count = usable(pictures).length;
  const size = result ?? answer?.plan;
  const refusal = !settings.valid() ? "Give the size as a number above zero" : answer?.error;
  const stale = job.order?.key !== orderFor(selected).key;
  write($("result-size"), size?.width ? `${dimensions(size)} pixels` : "");
  write($("problem"), sentence(refusal || failure || (!stale && job.error) || ""));
  write($("notes"), (size?.notes ?? []).map(sentence).join(" "));

  const running = [merger, ...pictures.map((picture) => picture.job)].filter((each) => each.running);
  const batch = [...new Set([...(download?.jobs ?? []), ...running])];
  const share = batch.reduce((sum, each) => sum + (each.running ? each.progress : 1), 0) / batch.length;
  const doing = merger.running ? "Merging" : batch.length > 1 ? `Enlarging ${batch.length} pictures` : "Enlarging";
  const started = running.some((each) => each.progress !== null);
  $("working").hidden = !batch.length;
  write($("working-text"), !running.length ? "Downloading" : started ? `${doing}, ${percent(share)}` : "Waiting for the server");
  fill($("working-bar"), running.length && share);

  const run = merging ? `Merge ${count > 1 ? `${count} pictures` : "frames"}` : "Enlarge";
  write($("go"), needsRun() && !result ? run : `Download ${size?.format ?? ""}`.trim());
  $("go").ariaDisabled = Boolean(!settings.valid() || answer?.final || (job.running && !stale) || (!merging && !selected.info));
  $("go-all").hidden = merging || count < 2;
  $("go-all").ariaDisabled = !settings.valid() || download?.jobs.length > 1;
  write($("go-all"), `Download all ${count} as ZIP`);
}
