import pg from 'pg';
import { chromium } from 'playwright-core';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { silentLogger } from '../../src/change/logger.ts';
import { command, event, fromPg, outbox, saga } from '../../src/outbox/index.ts';
import { chromiumProgram } from '../servers/chromium.ts';
import { sharedKafka } from '../servers/kafka.ts';
import { cleanUp, eventually, tailrace, uniqueName } from '../support/index.ts';
import { ORDERS, replicaScene, startListening, statusOf } from './scene.ts';

const MARKUP = '<img src=x onerror=alert(1)><b>bold</b>';
const browser = await chromium.launch({ executablePath: await chromiumProgram() });
cleanUp(() => browser.close());

/** `complaints` has errors, breaches of the content security policy, and requests to anywhere else. */
async function open(url: string) {
  const page = await browser.newPage();
  cleanUp(() => page.close());
  page.setDefaultTimeout(60_000);
  const complaints: string[] = [];
  page.on('pageerror', (error) => complaints.push(error.message));
  page.on('console', (message) => message.type() === 'error' && complaints.push(message.text()));
  page.on('request', (request) => request.url().startsWith(url) || complaints.push(request.url()));
  await page.goto(url);
  const shows = (selector: string, text: string | RegExp) =>
    page.locator(selector).filter({ hasText: text }).first().waitFor();
  return { page, complaints, shows };
}

test('it shows a flow, its plots, its verification and a live tail in which values stay text', async () => {
  const { config, source, order } = await replicaScene(
    `${ORDERS}; alter table orders add secret text default 'hunter2'`,
  );
  const hiding = { ...config, source: { url: source.url, exclude_columns: ['orders.secret'] } };
  const run = await startListening(hiding);
  const { page, complaints, shows } = await open(run.url);
  await shows('#sink-replica .pill', 'streaming');
  await order(MARKUP);
  await shows('#tail li', `note=${MARKUP}`);
  await tailrace(['verify'], hiding);
  await shows('#sink-replica', /Verified .* ago: 2 rows equal/);
  expect(await page.locator('#tail img, #tail b').count()).toBe(0);
  expect(await page.locator('svg.plot path.curve').count()).toBe(2);
  const overview = await (await fetch(`${run.url}api/overview`)).text();
  for (const secret of ['hunter2', new URL(source.url).password]) expect(overview).not.toContain(secret);
  expect(complaints).toEqual([]);

  await run.kill();
  await shows('header', 'No connection');
});

test('it asks for the token, and shows a backfill', async () => {
  const { config } = await replicaScene(
    `${ORDERS}; insert into orders (note) select n from generate_series(1, 50000) n; analyze`,
  );
  const slow = { ...config, sinks: { replica: { ...config.sinks.replica, copy_rate: 500, chunk_bytes: 8192 } } };
  const { url } = await startListening(slow, undefined, { env: { TAILRACE_TOKEN: 'sesame' } });
  const { page, shows } = await open(url);
  await page.getByLabel('Token').fill('sesame');
  await page.keyboard.press('Enter');
  await shows('.copy', /public\.orders.*Backfill \d+%/);
});

test("dead letters can be retried and discarded, and a saga's history read; status and metrics tell of both", async () => {
  const { config: base, source } = await replicaScene();
  const kafka = { brokers: (await sharedKafka()).brokers, topic: `${uniqueName('t')}.{aggregate_type}` };
  const config = { name: base.name, source: base.source, outbox: kafka };
  const pool = new pg.Pool({ connectionString: source.url }).on('error', () => {});
  cleanUp(() => pool.end());
  const box = outbox(fromPg(pool), { log: silentLogger });
  await box.migrate();

  const about = { schema: z.object({ id: z.string() }), key: ({ id }: { id: string }) => id };
  const placed = event('order.placed', about);
  const [charge, refund] = [command('payment.charge', about), command('payment.refund', about)];
  const checkout = saga('checkout', { input: about.schema, id: about.key }).step('pay', {
    do: ({ input }) => charge(input),
    undo: ({ input }) => refund(input),
    timeout: '100ms',
    undoRetry: { attempts: 1 },
  });
  const handled: string[] = [];
  let isBroken = true;
  const group = uniqueName('mailer');
  const consumer = box.consumer(group, { attempts: 1 }).orchestrate(checkout);
  consumer.on(placed, ({ id }) => {
    if (isBroken) throw new Error(MARKUP);
    handled.push(id);
  });
  const run = await startListening(config);
  await box.transaction(async (tx) => {
    await box.emit(tx, [placed({ id: 'to-retry' }), placed({ id: 'to-discard' })]);
    await box.start(tx, checkout, { id: 'cart-7' });
  });
  const consuming = await consumer.start(kafka);
  cleanUp(() => consuming.stop());

  const { page, complaints, shows } = await open(run.url);
  await shows('#sagas summary', /stuck.*cart-7/);
  await page.locator('#sagas summary').click();
  await shows('#sagas .history li', 'timed out');
  await shows('#outbox', `Group ${group}`);
  await shows('#letters article', 'to-discard');
  await shows('#letters .error', MARKUP);
  expect(await statusOf(config)).toMatchObject({
    code: 1,
    outbox: { relays: 1, pending: 0, deadLetters: { parked: 2 }, sagas: { stuck: 1 } },
  });
  await eventually(async () =>
    expect(await (await fetch(`${run.url}metrics`)).text()).toContain(
      `tailrace_outbox_dead_letters{pipeline="${config.name}",status="parked"} 2`,
    ),
  );
  expect([await run.code('health'), await run.code('ready')]).toEqual([200, 200]);

  isBroken = false;
  const click = (key: string, name: string) =>
    page.locator('#letters article', { hasText: key }).getByRole('button', { name }).click();
  page.once('dialog', (dialog) => void dialog.accept());
  await click('to-discard', 'Discard');
  await click('to-retry', 'Retry');
  await shows('#letters', 'None.');
  expect(handled).toEqual(['to-retry']);
  await page.getByLabel('Find a saga').fill('no such id');
  await page.keyboard.press('Enter');
  await shows('#sagas', 'None.');
  expect(complaints).toEqual([]);
});
