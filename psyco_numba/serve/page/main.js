// Reaching the server, and the ways that pictures come in.

import * as api from "./api.js";
import { $, bytes, percent, sentence, write } from "./text.js";
import * as workspace from "./workspace.js";

const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

function notify(text) {
  write($("notice"), text);
  $("notice").classList.toggle("busy", text !== "");
}

async function askForToken(wrong) {
  $("sign-in").hidden = false;
  write($("token-error"), wrong ? "That is not this server's token." : "");
  $("token").select();
  $("token").focus();
  await new Promise((resume) => {
    $("sign-in").onsubmit = (event) => resume(event.preventDefault());
  });
  api.useToken($("token").value.trim());
}

async function connect() {
  for (let asked = false; ; ) {
    try {
      return await api.json("about");
    } catch (error) {
      notify(error.status === 401 ? "" : sentence(error.message));
      await (error.status === 401 ? askForToken(asked) : pause(2000));
      asked ||= error.status === 401;
    }
  }
}

async function followWarming(about) {
  while (about.warm < 1) {
    const share = percent(Math.floor(10 * about.warm) / 10);
    const first = `First start: compiling for this processor, ${share}. You can begin, but it is slow until then.`;
    notify(about.compiling ? first : "Getting ready");
    await pause(700);
    about = await connect();
  }
  notify("");
}

function acceptPictures() {
  $("choose").onclick = $("add").onclick = () => $("picker").click();
  $("add-reference").onclick = () => $("reference-picker").click();
  for (const picker of [$("picker"), $("reference-picker")]) {
    picker.onchange = () => {
      workspace.add(picker.files, picker === $("reference-picker"));
      picker.value = "";
    };
  }
  $("sample").onclick = () =>
    api.blob("page/sample.jpg").then(
      (sample) => workspace.add([new File([sample], "sample.jpg")]),
      (error) => write($("notice"), error.message),
    );
  addEventListener("paste", (event) => workspace.add(event.clipboardData.files));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    $("dropping").hidden = false;
    write($("dropping").firstChild, event.target.closest?.("#guides") ? "Drop to add as references" : "Drop to add");
  });
  addEventListener("dragleave", (event) => ($("dropping").hidden ||= !event.relatedTarget));
  addEventListener("drop", (event) => {
    event.preventDefault();
    $("dropping").hidden = true;
    workspace.add(event.dataTransfer.files, Boolean(event.target.closest?.("#guides")));
  });
}

const about = await connect();
$("sign-in").hidden = true;
$("api").hidden = api.hasToken(); // a link cannot carry it
write($("most-bytes"), bytes(about.max_bytes));
workspace.setUp(about);
acceptPictures();
followWarming(about);
