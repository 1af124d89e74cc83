export const STYLES = `
:root {
  color-scheme: light dark;
  --page: #f3f5f8; --card: #fff; --well: #f6f8fa; --line: #e1e6ec; --text: #17212b; --quiet: #5d6b7a;
  --accent: #0b819a; --second: #7a5af0; --good: #14804a; --warn: #9a6400; --bad: #c9302f;
  --mono: ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #0b1016; --card: #131a23; --well: #0e141c; --line: #232d3a; --text: #e4ebf3; --quiet: #8b9bae;
    --accent: #3cc5e0; --second: #a58bff; --good: #46d08b; --warn: #f0b849; --bad: #ff7b74;
  }
}
* { box-sizing: border-box; min-width: 0; }
body {
  max-width: 1320px; margin: 0 auto; padding: 0 24px 32px; background: var(--page); color: var(--text);
  font: 14px/1.45 Inter, system-ui, -apple-system, "Segoe UI", Roboto, "Liberation Sans", sans-serif;
  font-variant-numeric: tabular-nums; overflow-wrap: anywhere;
}
h1, h2, h3, p, ol, ul { margin: 0; padding: 0; list-style: none; }
h1 { font-size: 19px; letter-spacing: -0.01em; }
h2 { font-size: 16px; }
h3, .label { font-size: 11px; font-weight: 600; letter-spacing: 0.06em; text-transform: uppercase; color: var(--quiet); }
code, .mono { font: 12px/1.5 var(--mono); }
.quiet { color: var(--quiet); font-size: 12.5px; font-weight: 400; }
.good { --tone: var(--good); } .warn { --tone: var(--warn); } .bad { --tone: var(--bad); }
.info { --tone: var(--accent); } .second { --tone: var(--second); } .idle { --tone: var(--quiet); }

header { display: flex; flex-wrap: wrap; align-items: center; gap: 8px 14px; padding: 20px 0; }
header img { width: 32px; }
header h1 span { color: var(--quiet); font-weight: 400; }
header .pill { font-size: 13px; padding: 5px 13px; }
main { display: grid; gap: 12px; }
main.outdated .card { opacity: 0.5; }
.row { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 10px; }
.push { margin-left: auto; }
.stack { display: grid; gap: 7px; align-content: start; }
.card { display: grid; gap: 14px; padding: 16px 20px; border: 1px solid var(--line); border-radius: 12px; background: var(--card); }

.pill, .tag { color: var(--tone); background: color-mix(in srgb, var(--tone) 13%, transparent); font-weight: 600; white-space: nowrap; }
.pill { display: inline-flex; align-items: center; gap: 7px; padding: 2px 10px; border-radius: 99px; font-size: 12px; }
.pill::before { content: ""; width: 7px; height: 7px; border-radius: 50%; background: currentColor; }
.tag { padding: 1px 7px; border-radius: 5px; font-size: 11px; text-align: center; }

.flow { display: grid; grid-template-columns: 3fr 4fr 4fr 3.3fr; gap: 16px 30px; }
.flow h2 span { color: var(--quiet); font-weight: 400; }
.figure { font-size: 21px; font-weight: 650; letter-spacing: -0.02em; line-height: 1.15; }
.figure .quiet { margin-left: 6px; letter-spacing: 0; }
.plot { display: block; width: 100%; height: 46px; overflow: visible; border-bottom: 1px solid var(--line); }
.plot .area { fill: var(--tone); opacity: 0.14; }
.plot .curve { fill: none; stroke: var(--tone); stroke-width: 1.6; stroke-linejoin: round; vector-effect: non-scaling-stroke; }
progress { appearance: none; width: 100%; height: 7px; border: 0; border-radius: 9px; overflow: hidden; background: var(--line); }
progress::-webkit-progress-bar { background: var(--line); }
progress::-webkit-progress-value { background: var(--tone); border-radius: 9px; min-width: 4px; transition: width 1s; }
progress::-moz-progress-bar { background: var(--tone); }
.copy { display: grid; grid-template-columns: 3fr 8.7fr 3.3fr; align-items: center; gap: 30px; }
.notice {
  padding: 9px 14px; border-left: 3px solid var(--tone); border-radius: 6px; white-space: pre-wrap;
  background: color-mix(in srgb, var(--tone) 9%, transparent);
}
.notice code { display: block; margin-top: 3px; color: var(--quiet); }

.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 16px 30px; }
.halves { display: grid; grid-template-columns: 1fr 1fr; gap: 16px 30px; }
.halves > * > .row { min-height: 28px; }
.item { padding: 10px 14px; border: 1px solid var(--line); border-radius: 8px; background: var(--well); }
.error { color: var(--bad); white-space: pre-wrap; max-height: 6em; overflow: auto; }
summary { cursor: pointer; }
.history { margin: 8px 0 0 4px; border-left: 2px solid var(--line); }
.history li { display: grid; grid-template-columns: 70px 90px 1fr; align-items: baseline; gap: 10px; padding: 2px 0 2px 12px; }
button, input { padding: 3px 11px; border: 1px solid var(--line); border-radius: 6px; background: var(--card); color: inherit; font: inherit; font-size: 12.5px; }
button { cursor: pointer; color: var(--tone, var(--text)); font-weight: 600; }
button:hover, button[aria-pressed="true"] { border-color: var(--tone, var(--accent)); color: var(--tone, var(--accent)); }

.tail { height: 250px; overflow-y: auto; }
.tail li { display: grid; grid-template-columns: 66px 64px minmax(90px, 150px) 1fr; align-items: center; gap: 12px; height: 25px; border-top: 1px solid var(--line); }
.tail li > * { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.tail i { color: var(--quiet); font-style: normal; }
.tail del { color: var(--quiet); margin-right: 4px; }
.tail ins { color: var(--warn); text-decoration: none; }
.tail .cell { margin-right: 14px; }
.login { max-width: 460px; margin: 14vh auto; }
.login input { padding: 8px 12px; }

@media (max-width: 900px) {
  body { padding: 0 12px 16px; }
  .flow { grid-template-columns: 1fr 1fr; }
  .halves { grid-template-columns: 1fr; }
  .copy { grid-template-columns: 1fr; gap: 4px; }
}
`;
