// An actor's SQLite pages, kept in its saved state.
//
// Each group of 64 pages has one immutable part. The state's data is a line of JSON that names those parts, and
// then the pages that have changed since their part was written. So a commit is one save. When the changed pages
// have grown many, they are moved to new parts in the background.

import { Limit } from '../lib/waiting.js';
import { join, pack, PAGE_SIZE, split, unpack } from './pages.js';
import { readPart, transfers, writePart } from './parts.js';

/**
 * @import { SqliteDirtyPage } from '@rivetkit/engine-envoy-protocol'
 * @import { Actor } from '../lib/types.js'
 * @import { Records } from './pages.js'
 */

const FORMAT = 'rivetkit-sqlite/1';
const GROUP = 64;
/** These hold the roots of the runtime's tables. */
const FIRST_PAGES = 17;
/** Sizes of the changed pages: from the first they are moved to parts, and from the second a commit waits for that. */
const MOVE_FROM = 64 << 10;
const WAIT_FROM = 512 << 10;

/** While all of it is rewritten, the old parts and the new ones are the 8,192 that a state may have. */
export const MAX_DATABASE_MB = 1024;

/** @param {number} page */
const groupOf = (page) => Math.floor(page / GROUP);

/** @param {Records} records */
function byGroup(records) {
  /** @type {Map<number, Records>} */
  const groups = new Map();
  for (const [page, record] of records) groups.set(groupOf(page), (groups.get(groupOf(page)) ?? new Map()).set(page, record));
  return groups;
}

/** @param {readonly SqliteDirtyPage[]} pages */
const packAll = (pages) => new Map(pages.map(({ pgno, bytes }) => [pgno, pack(pgno, bytes)]));

export class TooLarge extends Error {}

export class Database {
  /** Counts commits. */
  transaction = 0;
  #pageCount = 0;
  /** @type {string[]} The part of each group, or "". */
  #parts = [];
  /** @type {Buffer} */
  #changed = Buffer.alloc(0);
  /** @type {Map<number, string>} The parts of a large commit that is under way, by group. */
  #staged = new Map();
  /** @type {Promise<void> | undefined} */
  #moving;
  #turns = new Limit(1);
  #actor;
  #limitMb;

  /**
   * @param {Actor} actor
   * @param {number} limitMb
   */
  constructor(actor, limitMb) {
    this.#actor = actor;
    this.#limitMb = limitMb;
    const { data } = actor;
    if (data.length === 0) return;

    const lineEnd = data.indexOf('\n');
    const line = data.toString('utf8', 0, lineEnd);
    if (!line.startsWith(`{"format":"${FORMAT}"`)) {
      throw new Error(`its saved state is not in the format ${FORMAT}: a newer ngx-rivet-worker or another kind of worker wrote it`);
    }
    ({ transaction: this.transaction, pages: this.#pageCount, parts: this.#parts } = JSON.parse(line));
    this.#changed = data.subarray(lineEnd + 1);
  }

  /**
   * Each of the methods below is called in a turn.
   * @template T
   * @param {() => Promise<T>} task
   */
  inTurn(task) {
    return this.#turns.run(task);
  }

  /**
   * A start asks for page 1, and then for the runtime's own tables a page at a time. It keeps pages that it did not ask for.
   * @param {readonly number[]} pages
   */
  readAhead(pages) {
    if (!pages.includes(1)) return this.read(pages);
    const first = Array.from({ length: Math.min(FIRST_PAGES, this.#pageCount) }, (_, i) => i + 1);
    return this.read([...new Set([...pages, ...first])]);
  }

  /** @param {readonly number[]} pages */
  async read(pages) {
    const records = split(this.#changed);
    const missing = new Set(pages.filter((page) => page <= this.#pageCount && !records.has(page)));
    const names = new Set([...missing].map((page) => this.#parts[groupOf(page)]).filter(Boolean));

    await Promise.all([...names].map((name) => transfers.run(async () => {
      for (const [page, record] of split(await readPart(this.#actor, name))) if (missing.has(page)) records.set(page, record);
    })));

    return pages.map((pgno) => {
      const record = records.get(pgno);
      return { pgno, bytes: record ? unpack(record) : null };
    });
  }

  /**
   * @param {readonly SqliteDirtyPage[]} pages
   * @param {number} pageCount
   */
  async commit(pages, pageCount) {
    this.#checkSize(pageCount);
    this.#abandonStaged();
    await this.#save(packAll(pages), pageCount);
  }

  /** Begins a commit that is too large for one message. Its pages go straight to parts. */
  async beginStaged() {
    this.#abandonStaged();
    await this.#moving;
  }

  /** @param {readonly SqliteDirtyPage[]} pages */
  async stage(pages) {
    this.#checkSize(pages.reduce((last, { pgno }) => Math.max(last, pgno), 0));
    const changed = byGroup(split(this.#changed));

    await Promise.all([...byGroup(packAll(pages))].map(async ([group, records]) => {
      const earlier = this.#staged.get(group);
      const name = await (earlier
        ? this.#rewrite(earlier, records)
        : this.#rewrite(this.#parts[group], new Map([...changed.get(group) ?? [], ...records])));
      if (earlier) this.#actor.discardPart(earlier);
      this.#staged.set(group, name);
    }));
  }

  /** @param {number} pageCount */
  async commitStaged(pageCount) {
    this.#checkSize(pageCount);
    this.#adopt(this.#staged, (page) => this.#staged.has(groupOf(page)));
    this.#staged.clear();
    await this.#save(new Map(), pageCount);
  }

  #abandonStaged() {
    this.#staged.forEach((name) => this.#actor.discardPart(name));
    this.#staged.clear();
  }

  /**
   * A database that is over the limit can still shrink.
   * @param {number} pageCount
   */
  #checkSize(pageCount) {
    if (pageCount > this.#pageCount && pageCount * PAGE_SIZE > this.#limitMb * 2 ** 20) {
      throw new TooLarge(`its database would grow past the limit of ${this.#limitMb} MiB, so the commit is refused`);
    }
  }

  /**
   * @param {Records} records
   * @param {number} pageCount
   */
  async #save(records, pageCount) {
    if (pageCount < this.#pageCount) await this.#moving;
    this.#pageCount = pageCount;
    this.#parts.splice(groupOf(pageCount) + 1).forEach((name) => this.#actor.discardPart(name));
    this.#changed = join(new Map([...split(this.#changed), ...records].filter(([page]) => page <= pageCount)));
    while (this.#changed.length > WAIT_FROM) await this.#move();

    const line = `${JSON.stringify({ format: FORMAT, transaction: this.transaction + 1, pages: pageCount, parts: this.#parts })}\n`;
    // Not from Node's pool, of which a buffer that lives long would keep a whole block alive.
    const data = Buffer.allocUnsafeSlow(line.length + this.#changed.length);
    this.#changed.copy(data, data.write(line, 'latin1'));
    this.#changed = data.subarray(line.length);
    await this.#actor.save({ data, parts: this.#parts.filter(Boolean) });
    this.transaction++;

    // A failure drops the actor, and is logged there.
    if (this.#changed.length > MOVE_FROM) this.#move().catch(() => {});
  }

  /** Moves the changed pages to new parts. The next save names those, and until then the old ones hold. */
  #move() {
    this.#moving ??= (async () => {
      const moved = split(this.#changed);
      const written = await Promise.all([...byGroup(moved)].map(
        async ([group, records]) => /** @type {const} */ ([group, await this.#rewrite(this.#parts[group], records)]),
      ));
      this.#adopt(written, (page, record) => moved.get(page)?.equals(record) ?? false);
      this.#moving = undefined;
    })();
    return this.#moving;
  }

  /**
   * @param {Iterable<readonly [number, string]>} parts By group.
   * @param {(page: number, record: Buffer) => boolean} covered Whether the parts make this changed page needless.
   */
  #adopt(parts, covered) {
    for (const [group, name] of parts) {
      while (this.#parts.length <= group) this.#parts.push('');
      this.#actor.discardPart(this.#parts[group]);
      this.#parts[group] = name;
    }
    this.#changed = join(new Map([...split(this.#changed)].filter(([page, record]) => !covered(page, record))));
  }

  /**
   * Writes a part that is `base` with `records` laid over it.
   * @param {string | undefined} base
   * @param {Records} records
   */
  #rewrite(base, records) {
    return transfers.run(async () => {
      const old = base && records.size < GROUP ? split(await readPart(this.#actor, base)) : [];
      return writePart(this.#actor, join(new Map([...old, ...records])), base);
    });
  }
}
