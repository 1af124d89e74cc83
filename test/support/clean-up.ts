import { onTestFinished, TestRunner } from 'vitest';

const afterFile: (() => unknown)[] = [];

/** Runs `action` when the current test ends or, from outside a test, when the file does. The latest runs first. */
export function cleanUp(action: () => unknown) {
  if (TestRunner.getCurrentTest()) onTestFinished(async () => void (await action()));
  else afterFile.push(action);
}

export async function cleanUpFile() {
  for (const action of afterFile.splice(0).reverse()) await action();
}

/** Removes a private server when the test or file that started it ends: `await owned(startPostgres())`. */
export async function owned<Server extends { remove(): Promise<void> }>(starting: Promise<Server>): Promise<Server> {
  const server = await starting;
  cleanUp(() => server.remove());
  return server;
}
