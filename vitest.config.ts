import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/build.ts', 'test/servers/shared.ts'],
    setupFiles: ['test/support/setup-file.ts'],
    // More than the cores of a small machine, since the tests spend much of their time waiting for servers.
    maxWorkers: 4,
    // To load the source anew for each file took a tenth of the run.
    isolate: false,
    unstubEnvs: true,
    // A first test may have to install its server, and a loaded machine starts a JVM slowly.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});
