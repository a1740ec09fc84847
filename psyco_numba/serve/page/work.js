// The user's files and the results made from them, as the server holds them.

import * as api from "./api.js";
import { bytes } from "./text.js";

const THUMBNAIL_SIDE = 84;

/** Fires "change" when anything here does. */
export const events = new EventTarget();
const changed = () => events.dispatchEvent(new Event("change"));

/** Runs tasks in order, `count` at a time. A browser has six connections, and previews need three. */
function limiter(count) {
  const waiting = [];
  return async (task) => {
    if (count-- <= 0) await new Promise((resume) => waiting.push(resume));
    try {
      return await task();
    } finally {
      count++;
      waiting.shift()?.();
    }
  };
}

const uploads = limiter(1);
const jobs = limiter(2);

/** Call `use` with the ids of `pictures`, sending them again if the server has let one expire. */
export async function withIds(pictures, use) {
  const ids = await Promise.all(pictures.map((picture) => picture.id));
  try {
    return await use(ids);
  } catch (error) {
    if (error.status !== 404) throw error;
    return use(await Promise.all(pictures.map((picture, index) => picture.renew(ids[index]))));
  }
}

/** The page counts noise in the 255 steps that it shows; the service counts it in the picture's own units. */
export const inUnits = (query, { info }) => (query.denoise ? { ...query, denoise: query.denoise * info.unit } : query);

export class Picture {
  static #count = 0;
  key = Picture.#count++;
  job = new Job();
  info = null;
  error = null;
  thumbnail = null;
  /** The share that has been uploaded; null while it waits. */
  sent = null;
  #life = new AbortController();
  #renewed = null;

  constructor(file, mostBytes) {
    this.file = file;
    const refusal = new api.Refusal(`it is ${bytes(file.size)}, and this server takes up to ${bytes(mostBytes)}`);
    this.id = file.size > mostBytes ? Promise.reject(refusal) : this.#send();
    this.id.catch((error) => (this.error = error.message)).then(changed);
  }

  #send() {
    const { signal } = this.#life;
    const progress = (share) => {
      this.sent = share;
      changed();
    };
    return uploads(async () => {
      // A dropped folder looks like a file until it is read.
      await this.file.slice(0, 1).arrayBuffer().catch(() => {
        throw new api.Refusal("it is a folder, or has been moved: add the pictures themselves");
      });
      const info = await api.upload(this.file, progress, signal);
      if (info.viewable && !this.thumbnail) await this.#loadThumbnail(info);
      this.info = info;
      if (signal.aborted) this.dispose();
      return info.id;
    });
  }

  async #loadThumbnail({ id, width, height }) {
    const shrink = Math.max(Math.floor(Math.min(width, height) / THUMBNAIL_SIDE), Math.ceil(Math.max(width, height) / 1024));
    const region = { left: 0, top: 0, right: width, bottom: height, shrink };
    this.thumbnail = await api.blob(`files/${id}/pixels`, region).then(URL.createObjectURL, () => null);
  }

  /** A new id in place of `stale`, shared by all who find it gone. */
  renew(stale) {
    if (this.#renewed !== stale) {
      this.#renewed = stale;
      api.forget(stale);
      this.id = this.#send();
      this.id.catch(() => ([this.#renewed, this.id] = [null, Promise.resolve(stale)]));
    }
    return this.id;
  }

  dispose() {
    this.#life.abort();
    this.job.reset();
    if (this.info) api.forget(this.info.id);
    URL.revokeObjectURL(this.thumbnail);
  }
}

/** The making of one result. An order is {kind, files, references, query, key}; equal keys give equal results. */
export class Job {
  order = null;
  result = null;
  error = null;
  cancelled = false;
  /** The share done; null while it waits. */
  progress = null;
  #request = null;
  #outcome = null;

  get running() {
    return this.#request !== null;
  }

  /** Resolves to the result, or to null if the job fails or is cancelled. */
  run(order) {
    if (order.key === this.order?.key && (this.running || this.result)) return this.#outcome;
    this.reset();
    this.order = order;
    this.#outcome = this.#make(order, (this.#request = new AbortController()).signal);
    changed();
    return this.#outcome;
  }

  async #make({ kind, files, references, query }, signal) {
    const progress = (share) => {
      this.progress = share;
      changed();
    };
    const start = (ids) =>
      api.run(kind, { ...inUnits(query, files[0]), file: ids.slice(0, files.length), reference: ids.slice(files.length) }, progress, signal);
    try {
      this.result = await jobs(() => withIds([...files, ...references], start));
    } catch (error) {
      if (signal.aborted) return null;
      this.error = error.message;
    }
    this.#request = null;
    changed();
    return this.result;
  }

  cancel() {
    if (!this.running) return;
    this.reset();
    this.cancelled = true;
    changed();
  }

  reset() {
    this.#request?.abort();
    if (this.result) api.forget(this.result.id);
    this.#request = this.order = this.result = this.error = this.progress = null;
    this.cancelled = false;
  }
}
