import { columnOf } from '../../change/column-of.ts';
import type { FlowContext } from '../../change/context.ts';
import { fault, ok, type Examination } from '../../change/finding.ts';
import type { Table } from '../../change/table.ts';
import type { ViewFeed, ViewFeeds } from '../../change/view.ts';
import { View } from '../../pipeline/views/view.ts';
import type { CheckedConfig } from '../config.ts';
import { loadSource } from '../sources.ts';

/** Such a table never reaches the sink, so it needs no key of its own. */
export function isOnlyFollowed(table: Table, views: ViewFeeds | undefined): boolean {
  const follows = views?.feeds.flatMap((feed) => feed.follows) ?? [];
  return follows.some((follow) => views!.names(follow.table, table)) && !views!.takes(table);
}

/** Opens each view as a run would. */
export async function* examineViews(
  options: CheckedConfig['source'],
  context: FlowContext,
  feeds: readonly ViewFeed[],
): Examination {
  const source = (await loadSource(options.url)).createSource(options, context);
  const views = source.views?.();
  try {
    if (!views) return yield fault('A view needs the database as the source.', 'Feed the index from a table.');
    for (const feed of feeds) {
      const view = await View.open(views, feed);
      if (!view) {
        yield fault(`There is no view ${feed.view}.`, 'Create it, or correct its name in "indexes".');
        continue;
      }
      for (const { column } of feed.follows) columnOf(view.table, column);
      yield ok(`The view ${feed.view} has the columns that "key" and "follows" name.`);
    }
  } finally {
    views?.close();
    await source.close();
  }
}
