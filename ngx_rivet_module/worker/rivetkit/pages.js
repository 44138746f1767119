// Sets of SQLite pages, packed into one buffer. A state's data and its parts both use this form.
//
// Each page is a record: its number (32 bits), then where its longest run of zeros begins and how long that is
// (16 bits each), all little-endian, then the page without that run. SQLite keeps a page's free space in one
// piece, so this shrinks a small database nearly as well as compression would, at a small part of the cost.

/** @typedef {Map<number, Buffer>} Records Records by page number. */

export const PAGE_SIZE = 4096;
const HEADER = 8;

/**
 * @param {number} number
 * @param {ArrayBuffer} page
 */
export function pack(number, page) {
  if (page.byteLength !== PAGE_SIZE) throw new Error(`a page has ${page.byteLength} bytes, not ${PAGE_SIZE}`);
  const words = new Int32Array(page);
  let start = 0;
  let length = 0;
  for (let i = 0, run = 0; i < words.length; i++) {
    run = words[i] === 0 ? run + 4 : 0;
    if (run > length) {
      length = run;
      start = 4 * (i + 1) - run;
    }
  }

  const record = Buffer.allocUnsafe(HEADER + PAGE_SIZE - length);
  record.writeUInt32LE(number, 0);
  record.writeUInt16LE(start, 4);
  record.writeUInt16LE(length, 6);
  record.set(new Uint8Array(page, 0, start), HEADER);
  record.set(new Uint8Array(page, start + length), HEADER + start);
  return record;
}

/** @param {Buffer} record */
export function unpack(record) {
  const start = record.readUInt16LE(4);
  const page = new Uint8Array(PAGE_SIZE);
  record.copy(page, 0, HEADER, HEADER + start);
  record.copy(page, start + record.readUInt16LE(6), HEADER + start);
  return page.buffer;
}

/**
 * @param {Buffer} packed
 * @returns {Records}
 */
export function split(packed) {
  const records = new Map();
  for (let at = 0; at < packed.length;) {
    const size = HEADER + PAGE_SIZE - packed.readUInt16LE(at + 6);
    if (size < HEADER + packed.readUInt16LE(at + 4) || at + size > packed.length) throw new Error('the saved pages are damaged');
    records.set(packed.readUInt32LE(at), packed.subarray(at, at + size));
    at += size;
  }
  return records;
}

/** @param {Records} records */
export const join = (records) => Buffer.concat([...records.values()]);
