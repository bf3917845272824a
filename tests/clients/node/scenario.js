// An inventory kept through Google's Node client. Each step builds on those before it.
'use strict';

const {deepStrictEqual: expect, rejects} = require('node:assert');
const {Bigtable} = require('@google-cloud/bigtable');

const NOT_FOUND = 5;
const ALREADY_EXISTS = 6;
const isRed = [{column: {cellLimit: 1}}, {value: 'red'}];

const sku = number => `sku-${String(number).padStart(4, '0')}`;
const paint = (value, ms) => ({item: {colour: {value, timestamp: new Date(ms)}}});

/** The number in each key that a read returns. */
async function numbers(table, options) {
  const [rows] = await table.getRows(options);
  return rows.map(row => Number(row.id.slice('sku-'.length)));
}

/** A row's colours, newest first, each with its labels after it. */
async function colours(table, number, filter) {
  const [rows] = await table.getRows({keys: [sku(number)], filter});
  return rows.flatMap(row => row.data.item.colour).flatMap(cell => [cell.value, ...cell.labels]);
}

async function administer(instance, table) {
  const families = [{name: 'item', rule: {versions: 2}}, 'stock'];
  // The client would take a string for base64.
  const splits = [Buffer.from(sku(300)), Buffer.from(sku(600))];
  await table.create({families, splits});
  await rejects(table.create(), {code: ALREADY_EXISTS});

  const [log] = await table.createFamily('log', {rule: {age: {seconds: 604800}}});
  const [metadata] = await log.getMetadata();
  expect(Number(metadata.gcRule.maxAge.seconds), 604800);
  await log.delete();
  expect((await table.getFamilies())[0].map(family => family.id).sort(), ['item', 'stock']);

  const [scratch] = await instance.createTable('scratch');
  expect((await instance.getTables())[0].map(each => each.id), ['inventory', 'scratch']);
  await scratch.delete();
  expect(await scratch.exists(), [false]);
}

async function writeInBulk(table) {
  const entry = i => ({key: sku(i), data: paint(i % 10 ? 'blue' : 'red', 1)});
  await table.insert(Array.from({length: 1000}, (_, i) => entry(i)));
  expect((await numbers(table)).length, 1000);
  const [samples] = await table.sampleRowKeys();
  expect(samples.map(sample => String(sample.key)), [sku(300), sku(600), '']);

  const stray = {key: sku(701), data: {absent: {q: 'v'}}};
  await rejects(table.insert([entry(1), stray]), ({errors}) => {
    expect(errors.map(error => [error.entry.key, error.code]), [[sku(701), NOT_FOUND]]);
    return true;
  });
}

async function readRanges(table) {
  const ranges = [
    {start: {value: sku(590), inclusive: false}, end: sku(610)},
    {start: sku(290), end: {value: sku(310), inclusive: false}},
  ];
  expect(await numbers(table, {ranges, filter: isRed}), [290, 300, 600, 610]);
  expect(await numbers(table, {keys: [sku(999), 'absent', sku(5), sku(400)]}), [5, 400, 999]);
  expect(await numbers(table, {prefix: 'sku-03', limit: 2}), [300, 301]);
  expect(await numbers(table, {filter: {row: /sku-0[147]77/}}), [177, 477, 777]);
}

/** `getRows` has no option for this, so it takes the package's generated client. */
async function readReversed(bigtable, table) {
  const reqOpts = {
    tableName: table.name,
    rows: {rowRanges: [{endKeyClosed: Buffer.from(sku(601))}]},
    reversed: true,
    rowsLimit: 3,
  };
  const keys = [];
  await new Promise((resolve, reject) =>
    bigtable
      .request({client: 'BigtableClient', method: 'readRows', reqOpts, gaxOpts: {}})
      .on('data', reply => keys.push(...reply.chunks.map(chunk => String(chunk.rowKey))))
      .on('end', resolve)
      .on('error', reject),
  );
  expect(keys, [sku(601), sku(600), sku(599)]);
}

async function writeAndFilter(table) {
  await table.row(sku(1)).save(paint('grey', 2));
  await table.row(sku(1)).save({item: {colour: 'pink'}});
  expect(await colours(table, 1), ['pink', 'grey']);
  expect(await colours(table, 1, {time: {start: new Date(2), end: new Date(3)}}), ['grey']);
  const interleave = [[{row: {cellOffset: 1}}], [{row: {cellLimit: 1}}, {label: 'new'}]];
  expect(await colours(table, 1, {interleave}), ['pink', 'new', 'grey']);
  const condition = {test: isRed, pass: {label: 'hot'}, fail: {label: 'cold'}};
  expect(await colours(table, 700, {condition}), ['red', 'hot']);
  expect(await colours(table, 701, {condition}), ['blue', 'cold']);

  await table.row(sku(2)).delete();
  expect(await table.row(sku(2)).exists(), [false]);
}

async function writeConditionally(table) {
  const repaint = {
    onMatch: [{method: 'insert', data: paint('green', 2)}],
    onNoMatch: [{method: 'insert', data: paint('black', 3)}],
  };
  for (const want of [true, false]) {
    expect((await table.row(sku(610)).filter(isRed, repaint))[0], want);
  }
  expect(await colours(table, 610), ['black', 'green']);
}

async function count(table) {
  const row = table.row(sku(310));
  expect((await row.increment('stock:count', 50))[0], 50);
  expect((await row.increment('stock:count', -8))[0], 42);
  await row.createRules([1, 2].map(() => ({column: 'item:notes', append: 'ab'})));
  expect((await row.get(['item:notes']))[0].item.notes[0].value, 'abab');
}

async function main() {
  const bigtable = new Bigtable({projectId: 'shop', metricsEnabled: false});
  const instance = bigtable.instance('node');
  const table = instance.table('inventory');

  await administer(instance, table);
  await writeInBulk(table);
  await readRanges(table);
  await readReversed(bigtable, table);
  await writeAndFilter(table);
  await writeConditionally(table);
  await count(table);
  await table.deleteRows('sku-09');
  const [token] = await table.generateConsistencyToken();
  expect((await table.checkConsistency(token))[0], true);
  await bigtable.close();
}

main();
