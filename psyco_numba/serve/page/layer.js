// One side of the view: the pieces of a picture that have been fetched, and the fetching of the next.

const KEPT = 6;
const ALIGN = 16;

const covers = (outer, inner) =>
  outer.left <= inner.left && outer.top <= inner.top && outer.right >= inner.right && outer.bottom >= inner.bottom;

/**
 * A source is {key, width, height, load(region, signal), mostShare}. A region is {left, top, right, bottom} in the
 * source's pixels, with the whole factor to `shrink` it by. `mostShare` is how much can be asked for at once.
 */
export class Layer {
  source = null;
  pieces = [];
  error = null;
  tooWide = false;
  #request = null;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get busy() {
    return this.#request !== null;
  }

  /** With `linger`, the old pieces stay until a new one comes, so that a slider does not make the view flash. */
  use(source, linger) {
    if (source?.key === this.source?.key) return;
    this.#request?.abort();
    this.#request = this.error = null;
    this.source = source;
    if (!(source && linger)) this.#keep(() => false);
  }

  /** Fetch `part`, given in shares of the picture, for a screen on which the whole is `across` pixels wide. */
  want(part, across) {
    const { source } = this;
    this.tooWide = (part.right - part.left) * (part.bottom - part.top) > source?.mostShare;
    if (this.tooWide) this.#keep((piece) => piece.key === source.key);
    if (!source || this.tooWide || this.busy) return;
    const shrink = 2 ** Math.max(Math.floor(Math.log2(source.width / across) + 0.01), 0);
    const step = ALIGN * shrink;
    const start = (share, size) => Math.floor((share * size) / step) * step;
    const end = (share, size) => Math.min(Math.ceil((share * size) / step) * step, size);
    const region = {
      left: start(part.left, source.width),
      top: start(part.top, source.height),
      right: end(part.right, source.width),
      bottom: end(part.bottom, source.height),
      shrink,
    };
    const serves = (piece) => piece.key === source.key && piece.shrink <= shrink && covers(piece, region);
    const refused = this.error?.region === JSON.stringify(region);
    if (!refused && !this.pieces.some(serves)) this.#fetch(source, region);
  }

  async #fetch(source, region) {
    const { signal } = (this.#request = new AbortController());
    try {
      const bitmap = await createImageBitmap(await source.load(region, signal));
      if (signal.aborted) return bitmap.close();
      this.#keep((piece, index) => piece.key === source.key && index > this.pieces.length - KEPT);
      this.pieces.push({ ...region, bitmap, key: source.key, width: source.width, height: source.height });
      this.error = null;
    } catch (error) {
      if (signal.aborted) return;
      this.#keep((piece) => piece.key === source.key);
      this.error = { message: error.message, region: JSON.stringify(region) };
    }
    this.#request = null;
    this.onChange();
  }

  #keep(test) {
    const kept = this.pieces.filter(test);
    for (const piece of this.pieces) if (!kept.includes(piece)) piece.bitmap.close();
    this.pieces = kept;
  }

  /** Draw the pieces, finest last, where the whole picture would fill `frame`. */
  draw(context, frame) {
    for (const piece of this.pieces.toSorted((one, other) => other.shrink - one.shrink)) {
      const x = (column) => Math.round(frame.x + (column / piece.width) * frame.width);
      const y = (row) => Math.round(frame.y + (row / piece.height) * frame.height);
      const place = [x(piece.left), y(piece.top), x(piece.right) - x(piece.left), y(piece.bottom) - y(piece.top)];
      context.clearRect(...place);
      context.drawImage(piece.bitmap, ...place);
    }
  }
}
