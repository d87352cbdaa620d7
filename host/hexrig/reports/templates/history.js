// The cost of each case from commit to commit.

const DASHES = { estimate: "dot", cycles: "dash" };
const MOST_TICKS = 12;

// A case's runs in the order of the history. A failure is dropped if a later run of the same code passed.
function inOrder(runs) {
  const kept = groupBy(runs, (row) => row.step).flatMap((same) => same.filter((row) => row === same.at(-1) || !hasFailed(row)));
  return kept.sort((a, b) => a.step - b.step);
}

// A line for each measure. Estimates for different cores are different lines.
function linesOf(runs) {
  const points = runs.flatMap((row) => Object.entries(row.measures).map(([unit, [value]]) => ({ row, unit, value })));
  const chosen = points.filter(({ unit, value }) => value && (!view.measure || unit === view.measure));
  return groupBy(chosen, ({ row, unit }) => (unit === "estimate" ? `${unit} ${row.run.estimate.core}` : unit));
}

// From the best to the worst, so that a spike counts as much as a lasting change.
function swingOf({ lines, failures }) {
  const swings = lines.map((line) => line.map(({ value }) => value).sort((a, b) => a - b))
    .map((values) => Math.log(values.at(-1) / values[0]));
  // A failure counts as a doubling.
  return Math.max(0, ...swings, failures.length && lines.length ? Math.LN2 : 0);
}

function drawHistory(rows) {
  const all = groupBy(rows, (row) => row.case).map(inOrder).filter((runs) => runs.length > 1)
    .map((runs) => ({ runs, lines: linesOf(runs), failures: runs.filter(hasFailed) }))
    .map((each) => ({ ...each, swing: swingOf(each) }))
    .filter(({ lines, failures }) => lines.length || failures.length)
    .sort((a, b) => b.swing - a.swing);
  const shown = all.slice(0, MOST_LINES);
  const caption = [
    "Each measure against its first value, in the order of the commits.",
    shown.some(({ runs }) => runs.some((row) => row.modified)) && "A hollow point is of modified code.",
    shown.some(({ failures }) => failures.length) && "A cross is a failure.",
  ].filter(Boolean).join(" ");
  find("#history select").value = view.measure;
  const hasChart = openPanel("#history", all.length, caption, MOST_LINES, "the most changed");
  find("#history .chart").hidden = !hasChart;
  // The choice of measure must stay within reach.
  if (!hasChart && view.measure) openPanel("#history", 1, "None of these cases has a history in this measure.");
  if (!hasChart) return;

  const steps = [...new Set(shown.flatMap(({ runs }) => runs.map((row) => row.step)))].sort((a, b) => a - b);
  const places = new Map(steps.map((step, place) => [step, place]));
  const names = shortNames(shown.map(({ runs }) => runs.find((row) => row.newest) ?? runs.at(-1)));
  const traces = shown.flatMap((each, index) => caseTraces(each, names[index], PALETTE[index], places));
  const tickvals = [...steps.keys()].filter((place) => place % Math.ceil(steps.length / MOST_TICKS) === 0);
  const xaxis = { tickvals, ticktext: tickvals.map((place) => plain(report.steps[steps[place]])) };
  const legendLines = traces.filter((trace) => trace.showlegend).flatMap((trace) => trace.name.split("<br>")).length;
  const height = 280 + 20 * Math.ceil(legendLines / Math.max(1, Math.floor(find("#history").clientWidth / 340)));
  plot("#history", traces, { xaxis, yaxis: { ticksuffix: "×" }, showlegend: true, height, hovermode: "closest" });
}

function caseTraces({ lines, failures }, name, color, places) {
  const when = (row) => `${report.steps[row.step]}, run ${shortTime(row.run.started)}`;
  const common = { type: "scatter", hoverinfo: "text" };
  const traces = lines.map((line) => {
    const [{ unit, value: first, row: { run, link } }] = line;
    // A failure has no value, which breaks the line.
    const points = [...line, ...failures.map((row) => ({ row }))].sort((a, b) => a.row.step - b.row.step);
    const measure = unit === "estimate" ? `estimate on ${run.estimate.core}` : report.headings[unit].toLowerCase();
    const label = lines.length > 1 || unit === "estimate" ? `${name}, ${measure}` : name;
    return {
      ...common,
      uid: `${link}${[...measure].map((letter) => letter.codePointAt(0)).join("")}`,
      mode: "lines+markers",
      name: fold(label).join("<br>"),
      showlegend: true,
      line: { color, dash: DASHES[unit] ?? "solid" },
      marker: { size: points.length > 100 ? 3 : 8, symbol: points.map(({ row }) => (row.modified ? "circle-open" : "circle")) },
      x: points.map(({ row }) => places.get(row.step)),
      y: points.map(({ value }) => (value ? value / first : null)),
      hovertext: points.map(({ row, value }) => (value ? hover(row, formatCost(unit, value), when(row)) : "")),
    };
  });
  const [line = []] = lines;
  const height = (row) => (line.length ? (line.findLast((point) => point.row.step < row.step) ?? line[0]).value / line[0].value : 1);
  const crosses = {
    ...common,
    mode: "markers",
    name: fold(name).join("<br>"),
    showlegend: !lines.length,
    marker: { symbol: "x", size: 12, color: colour("bad"), line: { color, width: 1 } },
    x: failures.map((row) => places.get(row.step)),
    y: failures.map(height),
    hovertext: failures.map((row) => hover(row, STATUS_WORDS[row.run.status], when(row), row.failure.split("\n")[0].slice(0, 100))),
  };
  return failures.length ? [...traces, crosses] : traces;
}
