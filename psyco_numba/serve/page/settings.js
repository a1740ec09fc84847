// The form of settings, read as the service's query.

import { $, sentence, write } from "./text.js";

const form = $("settings");
const field = form.elements;
let about;

export function setUp(server, onChange) {
  about = server;
  field.model.replaceChildren(...about.models.map(({ name }) => new Option(name, name)));
  field.model.value = about.model;
  field.format.append(...Object.entries(about.formats).map(([name, title]) => new Option(title, name)));
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = field.refocus.oninput = (event) => {
    if (event.target === field.denoise) field.auto.checked = false;
    onChange();
  };
}

const model = () => about.models.find(({ name }) => name === field.model.value);

export const merging = () => !$("modes").hidden && field.mode.value === "merge";
export const valid = () => form.checkValidity();
export const moment = () => field.at.value.trim();
export const refocus = () => field.refocus.checked;

function size() {
  if (field.size.value !== "other") return { scale: field.size.value };
  return {
    scale: { scale: field.scale.value },
    fit: { fit: `${field.fitWidth.value}x${field.fitHeight.value}` },
    print: { print: `${field.printWidth.value}x${field.printHeight.value}${field.unit.value}`, dpi: field.dpi.value },
  }[field.rule.value];
}

/** What is left at its default is not sent, so that the library chooses as it does for the command. */
export function query() {
  const { restores, name } = model();
  return {
    ...size(),
    ...(name !== about.model && { model: name }),
    ...(restores && !field.auto.checked && { denoise: field.denoise.value }),
    ...(restores && field.sharpen.valueAsNumber && { sharpen: field.sharpen.value }),
    ...(field.format.value && { format: field.format.value }),
    ...(field.strip.checked && { strip: true }),
  };
}

const found = (plan) => (plan?.findings ? `Found ${plan.findings}.` : plan && field.auto.checked ? "Found nothing to remove." : "");

/** Show the controls that apply. `plan` is what the server found in the chosen picture, if that is known. */
export function render({ canMerge, hasClip, hasReferences, plan }) {
  const { purpose, restores } = model();
  $("modes").hidden = !canMerge;
  $("merge-hint").hidden = !merging();
  $("moment").hidden = !(merging() && hasClip);
  $("guides").hidden = merging();
  $("references-hint").hidden = hasReferences;
  $("refocusing").hidden = !hasReferences;
  $("other-size").hidden = field.size.value !== "other";
  for (const group of form.querySelectorAll("[data-rule]")) {
    group.hidden = group.disabled = $("other-size").hidden || group.dataset.rule !== field.rule.value;
  }
  $("restoring").disabled = !restores;
  write($("purpose"), sentence(purpose));
  write($("findings"), restores ? found(plan) : "This model neither denoises nor sharpens.");
  if (plan && field.auto.checked) field.denoise.value = plan.noise;
  field.denoise.classList.toggle("automatic", field.auto.checked);
  for (const slider of [field.denoise, field.sharpen]) {
    const automatic = slider === field.denoise && field.auto.checked;
    const words = slider.valueAsNumber ? slider.value : "Off";
    slider.style.setProperty("--share", `${(100 * slider.value) / slider.max}%`);
    slider.ariaValueText = automatic ? "Automatic" : words;
    write($(`${slider.id}-value`), automatic ? "" : words);
  }
}
