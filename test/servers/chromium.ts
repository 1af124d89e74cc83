import { requireProgram } from '../../src/app/demo/install.ts';

export const chromiumProgram = () => requireProgram('chromium', { apt: 'chromium' });
