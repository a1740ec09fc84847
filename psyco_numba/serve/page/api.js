// Requests to the server. Each rejects with a Refusal in plain words, or with an AbortError.

export class Refusal extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

const UNREACHABLE = "The server does not answer. Is psyco serve still running?";

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const useToken = (token) => sessionStorage.setItem("token", token);

function credentials() {
  const token = sessionStorage.getItem("token");
  return token ? { Authorization: `Bearer ${token}` } : {};
}

function address(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return `${path}?${new URLSearchParams(pairs)}`;
}

const refusal = (body, status) => new Refusal(body?.detail ?? `The server answered with status ${status}.`, status);

function unreachable(error) {
  throw error.name === "AbortError" ? error : new Refusal(UNREACHABLE);
}

async function request(path, query, init) {
  const response = await fetch(address(path, query), { headers: credentials(), ...init }).catch(unreachable);
  if (!response.ok) throw refusal(await response.json().catch(() => null), response.status);
  return response;
}

export const json = async (path, query = {}, signal) => (await request(path, query, { signal })).json().catch(unreachable);
export const blob = async (path, query = {}, signal) => (await request(path, query, { signal })).blob().catch(unreachable);

/** Delete a stored file, even as the page closes. If that fails, it expires. */
export const forget = (id) => request(`files/${id}`, {}, { method: "DELETE", keepalive: true }).catch(() => {});

/** Store a file. Unlike fetch, XMLHttpRequest tells how much has been sent. */
export function upload(file, onProgress, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const post = new XMLHttpRequest();
    post.open("POST", address("files", { name: file.name }));
    post.responseType = "json";
    for (const header of Object.entries(credentials())) post.setRequestHeader(...header);
    post.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    post.onload = () => (post.status === 201 ? resolve(post.response) : reject(refusal(post.response, post.status)));
    post.onerror = () => reject(new Refusal(UNREACHABLE));
    post.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => post.abort());
    post.send(file);
  });
}

/** Run a job, which answers with lines of JSON: its progress, and then its result or error. */
export async function run(kind, query, onProgress, signal) {
  const response = await request(`jobs/${kind}`, query, { method: "POST", signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value, done } = await reader.read().catch(unreachable);
    if (done) throw new Refusal(UNREACHABLE);
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    for (const event of lines.map((line) => JSON.parse(line))) {
      if (event.result) return event.result;
      if (event.detail) throw refusal(event, event.status);
      onProgress(event.progress);
    }
  }
}

/** Hand a download to the browser. A plain link could not carry the token. */
export async function save(path, query, name, signal) {
  const href = URL.createObjectURL(await blob(path, query, signal));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
