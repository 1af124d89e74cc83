import { chmodSync, readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { eventually, startTailrace, temporaryFolder } from '../support/index.ts';

function startDemo(...flags: string[]) {
  const temporary = temporaryFolder();
  // Under root, the server's user is another.
  chmodSync(temporary, 0o755);
  return { ...startTailrace(['demo', ...flags], undefined, { env: { TMPDIR: temporary } }), temporary };
}

async function expectNothingLeft({ output, temporary }: ReturnType<typeof startDemo>) {
  await eventually(() => expect(readdirSync(temporary)).toEqual([]));
  const port = Number(/127\.0\.0\.1:(\d+)/.exec(output.stdout)![1]);
  await expect(once(connect(port, '127.0.0.1'), 'connect')).rejects.toThrow('ECONNREFUSED');
}

test('the demo shows a shop flowing into a replica, through a crash, and ends by itself', async () => {
  const demo = startDemo();
  const { code, stdout, stderr } = await demo.exited;
  expect(code, stdout + stderr).toBe(0);
  expect(stdout).toMatch(/The kettle goes on sale.*"price": 49\.90/);
  expect(stdout).toContain('the replica has 30001 orders');
  expect(stdout).toContain('the saga has charged order 30003 and shipped it');
  expect(stdout).toContain('$ tailrace verify');
  await expectNothingLeft(demo);
});

test('a demo that stays shows its sinks and its outbox in the console, and Ctrl-C is its good end', async () => {
  const demo = startDemo('--stay', '--redis');
  await demo.printed('The shop stays open');
  const url = /Watch it at (\S+)/.exec(demo.output.stdout)![1];
  await eventually(async () =>
    expect(await (await fetch(`${url}api/overview`)).json()).toMatchObject({
      flows: [{ status: { name: 'replica', state: 'streaming' } }, { status: { name: 'cache', state: 'streaming' } }],
      outbox: { relays: 1, deadLetters: { parked: 1 } },
    }),
  );
  expect((await demo.stop('SIGINT')).code).toBe(0);
  await expectNothingLeft(demo);
});

test('an interrupted demo leaves nothing behind', async () => {
  const demo = startDemo();
  await demo.printed('$ tailrace run');
  await demo.stop('SIGINT');
  await expectNothingLeft(demo);
});
