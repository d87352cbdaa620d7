// The charts. Each draws the rows that the filter leaves, and hides itself when it has none.

const MOST_BARS = 24;
const MOST_LINES = 8;
const PALETTE = ["#3563c9", "#e08a1e", "#1b9e77", "#b04fc4", "#d1495b", "#2aa9c9", "#8c7a3b", "#7f8896"];

// Shows the panel if there is anything to draw, and says whether there is.
function openPanel(id, count, caption, most = Infinity, which = "") {
  find(id).hidden = count === 0;
  const cut = count > most ? ` Showing ${which} ${most} of ${formatCount(count)}; filter to see others.` : "";
  find(`${id} > p`).textContent = caption + cut;
  return count > 0;
}

function plot(id, traces, { xaxis, yaxis, ...layout }) {
  const axis = { gridcolor: colour("line"), zeroline: false, automargin: true, fixedrange: true };
  const chart = find(`${id} .chart`);
  chart.style.height = `${layout.height}px`;
  Plotly.react(chart, traces, {
    margin: { l: 8, r: 16, t: 8, b: 8 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("text") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    colorway: PALETTE,
    showlegend: false,
    legend: { orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom", traceorder: "normal" },
    // The lines that the reader has hidden stay so.
    uirevision: true,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  }, { displayModeBar: false, responsive: true });
}

// The layout of a chart with one named line for each item. Positions are numbers, since names can repeat.
function named(id, names, xaxis, lineHeight = 22) {
  const room = Math.min(MOST_LETTERS, Math.floor(find(id).clientWidth / 15));
  const folded = names.map((name) => fold(name, room));
  const ticktext = folded.map((lines) => lines.join("<br>"));
  const height = 60 + names.length * Math.max(lineHeight, ...folded.map((lines) => 4 + 16 * lines.length));
  const yaxis = { tickvals: [...names.keys()], ticktext, range: [names.length - 0.5, -0.5], showgrid: false };
  return { xaxis, yaxis: { ...yaxis, ticklabelstandoff: 6 }, height };
}

function bars(x, text, hovertext, more = {}) {
  const look = { type: "bar", orientation: "h", textposition: "auto", textangle: 0, cliponaxis: false };
  return { ...look, x, y: [...x.keys()], text, hovertext, hoverinfo: "text", ...more };
}

function drawLimit(rows) {
  const all = rows.filter((row) => row.over_limit).sort((a, b) => b.over_limit - a.over_limit);
  const caption = "How near each case comes to the fewest packets that its work could take. Longer is better.";
  if (!openPanel("#limit", all.length, caption, MOST_BARS, "the lowest")) return;
  const shown = all.slice(0, MOST_BARS);
  const shares = shown.map((row) => 1 / row.over_limit);
  const details = shown.map((row) => hover(row, formatCost(...row.cost), `limit ${formatCount(row.run.limit)}`));
  const xaxis = { tickformat: ".0%", range: [0, Math.max(1, ...shares)] };
  plot("#limit", [bars(shares, shares.map(formatPercent), details)], named("#limit", shortNames(shown), xaxis));
}

function drawBaseline(rows) {
  const size = (row) => Math.abs(Math.log(row.ratio));
  const all = rows.filter((row) => row.ratio).sort((a, b) => size(b) - size(a));
  find("#baseline h2").textContent = `Against the ${report.baseline}`;
  const estimated = all.some((row) => row.ratio_of === "estimate") ? ", by the estimate where both runs have one" : "";
  if (!openPanel("#baseline", all.length, `The change in cost${estimated}. Left is better.`, MOST_BARS, "the largest")) return;
  const shown = all.slice(0, MOST_BARS).sort((a, b) => b.ratio - a.ratio);
  const changes = shown.map((row) => row.ratio - 1);
  const trace = bars(
    changes,
    changes.map(formatChange),
    shown.map((row) => hover(row, formatCost(...(row.ratio_of === "estimate" ? row.ranked : row.cost)),
      `was ${row.against.cost}`, row.judgement)),
    { marker: { color: shown.map((row) => colour(VERDICT_TONES[row.verdict] ?? "plain")) }, textposition: "outside" },
  );
  const [low, high] = [Math.min(-0.01, ...changes), Math.max(0.01, ...changes)];
  const labelRoom = (high - low) * (innerWidth < 700 ? 1.2 : 0.4);
  const range = [low - labelRoom, high + labelRoom];
  const xaxis = { tickformat: "+.1~%", range, zeroline: true, zerolinecolor: colour("muted") };
  plot("#baseline", [trace], named("#baseline", shortNames(shown), xaxis));
}

function drawSamples(rows) {
  const all = rows.filter((row) => row.unit === "seconds" && row.value).sort((a, b) => b.spread - a.spread);
  const caption = "How far each sample lies from the median of its run. The slowest 5% may lie off the chart.";
  if (!openPanel("#samples", all.length, caption, MOST_BARS, "the noisiest")) return;
  const shown = all.slice(0, MOST_BARS);
  const traces = shown.map((row, position) => ({
    type: "box",
    orientation: "h",
    y0: position,
    x: row.run.seconds.map((seconds) => seconds / row.value - 1),
    text: row.run.seconds.map((seconds) => formatCost("seconds", seconds)),
    hoveron: "points",
    hoverinfo: "text",
    boxpoints: row.run.seconds.length <= 100 ? "all" : "outliers",
    pointpos: 0,
    marker: { size: 4, color: colour("accent"), opacity: 0.6 },
    line: { width: 1 },
  }));
  const names = shortNames(shown).map((name, index) => `${name}: ${formatCost(...shown[index].cost)}`);
  const sorted = traces.map((trace) => trace.x.toSorted((a, b) => a - b));
  const low = Math.min(-0.01, ...sorted.map((x) => x[0]));
  const high = Math.max(0.01, ...sorted.map((x) => x[Math.floor(0.95 * x.length)]));
  plot("#samples", traces, named("#samples", names, { tickformat: "+.1~%", range: [1.2 * low, 1.2 * high] }, 28));
}

// For each case, its last run in each mode, of the latest code that was run in more than one.
function runsBesideEachOther(rows) {
  const codeOf = ({ code, run, ranked: [unit] }) => `${code} ${unit} ${unit === "estimate" && run.estimate.core}`;
  return groupBy(rows.filter((row) => row.value && row.run.power.requested), (row) => row.modes)
    .map((runs) => groupBy(runs.toReversed(), codeOf)
      .map((same) => groupBy(same, (row) => row.case).map(([last]) => last).sort((a, b) => a.case - b.case))
      .find((modes) => modes.length > 1))
    .filter(Boolean);
}

function drawPower(rows) {
  const found = runsBesideEachOther(rows);
  const [all, unapplied] = [false, true].map((ignores) => found.filter(([row]) => row.ignores_power === ignores));
  const caption = [
    all.length && "Cost against each case's best mode, among runs of the same code.",
    all.some(([row]) => !["seconds", "estimate"].includes(row.ranked[0])) && "A count does not depend on the clock.",
    unapplied.length && `No mode was applied on a CPU, so there is nothing to compare for ` +
      unapplied.slice(0, MOST_LINES).map(([row]) => `${row.title} on ${row.run.target}`).join("; ") +
      (unapplied.length > MOST_LINES ? " and others." : "."),
  ].filter(Boolean).join(" ");
  openPanel("#power", all.length || Math.min(1, unapplied.length), caption, MOST_LINES, "the first");
  find("#power .chart").hidden = all.length === 0;
  if (!all.length) return;
  const groups = all.slice(0, MOST_LINES);
  const points = groups.flatMap((group, position) =>
    group.map((row) => ({ row, position, best: Math.min(...group.map((other) => other.ranked[1])) })));
  const traces = groupBy(points, ({ row }) => row.run.power.requested).map((mode) => bars(
    mode.map(({ row, best }) => row.ranked[1] / best),
    mode.map(({ row }) => formatCost(...row.ranked) + (row.run.power.applied === false ? ", not applied" : "")),
    mode.map(({ row }) => hover(row, formatCost(...row.ranked), report.steps[row.step])),
    { y: mode.map(({ position }) => position), name: plain(mode[0].row.run.power.requested) },
  ));
  const names = shortNames(groups.map(([row]) => row), { power: false })
    .map((name, index) => name + (groups[index][0].older_code ? " (older code)" : ""));
  const layout = named("#power", names, { ticksuffix: "×" }, 10 + 18 * traces.length);
  plot("#power", traces, { ...layout, height: layout.height + 40, showlegend: true });
}

function drawCosts(id, given, caption, most = Infinity) {
  const cyclesOf = (split) => split && Object.values(split.causes).reduce((sum, cycles) => sum + cycles, 0);
  const costs = given.map((cost) => ({ ...cost, "estimated cycles": cyclesOf(cost.estimate) }));
  const units = ["estimated cycles", "packets", "seconds"].filter((unit) => costs.some((cost) => cost[unit]));
  const [unit = "packets"] = units;
  const total = costs.reduce((sum, cost) => sum + cost[unit], 0);
  const cut = costs.length > most ? ` The ${most} that cost most, of ${formatCount(costs.length)}.` : "";
  if (!openPanel(id, costs.length, `${formatCost(unit, total)}${caption}.${cut}`)) return null;
  const shown = most === Infinity ? costs : costs.toSorted((a, b) => b[unit] - a[unit]).slice(0, most);
  const trace = bars(
    shown.map((cost) => cost[unit]),
    shown.map((cost) => formatPercent(cost[unit] / (total || 1))),
    shown.map((cost) => [
      plain(cost.name),
      ...(cost.operator ? [plain(`${cost.operator}, ${cost.shape.join("x")}`)] : []),
      ...units.map((each) => formatCost(each, cost[each])),
      ...(cost.limit ? [`limit ${formatCount(cost.limit)}`] : []),
    ].join("<br>")),
  );
  const xaxis = { tickformat: "~s", ticksuffix: unit === "seconds" ? "s" : "", nticks: 6 };
  return () => plot(id, [trace], named(id, shown.map((cost) => cost.name), xaxis, 19));
}
