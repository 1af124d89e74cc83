import { requireProgram } from '../../src/app/demo/install.ts';

export const promtoolProgram = () => requireProgram('promtool', { apt: 'prometheus' });
