// What the model says of the runs that have an estimate.

const PART_COLOURS = { issue: "#3563c9", stalls: "#b8650c", memory: "#9c45ae", idle: "#6b7482" };
// The roofline ends here. Further right, memory is of no account.
const MOST_INTENSITY = 100;

const longestFirst = (rows) => rows.filter((row) => row.parts).sort((a, b) => b.run.estimate.seconds - a.run.estimate.seconds);
const estimateText = ({ run: { estimate } }) => `${formatCost("estimate", estimate.seconds)} on ${estimate.core}`;

function drawCycles(rows) {
  const all = longestFirst(rows);
  const caption = "The threads are issuing packets, stalled on a result, waiting for memory, or idle.";
  if (!openPanel("#cycles", all.length, caption, MOST_BARS, "the longest")) return;
  const shown = all.slice(0, MOST_BARS);
  const total = (row) => Object.values(row.parts).reduce((sum, cycles) => sum + cycles, 0) || 1;
  const traces = Object.keys(shown[0].parts).map((part) => {
    const shares = shown.map((row) => row.parts[part] / total(row));
    const details = shown.map((row) => hover(row, estimateText(row), `${part}: ${formatCount(row.parts[part])} cycles`));
    const look = { name: part, marker: { color: PART_COLOURS[part] }, textposition: "inside", insidetextanchor: "middle" };
    return bars(shares, shares.map((share) => (share < 0.1 ? "" : `${Math.round(100 * share)}%`)), details, look);
  });
  const layout = named("#cycles", shortNames(shown), { tickformat: ".0%", range: [0, 1] });
  plot("#cycles", traces, { ...layout, height: layout.height + 40, barmode: "stack", showlegend: true });
}

// Both axes are in units of each run's own peaks, so that one roof serves every core and clock.
function drawRoofline(rows) {
  const all = longestFirst(rows).filter(({ run: { estimate } }) => estimate.unstalled_cycles);
  const caption = "By the estimate, memory bandwidth bounds a case under the slope, and packets bound one under the flat. " +
    "The gap below the line is time spent waiting. An arrow is a case whose data nearly all stays in L2.";
  if (!openPanel("#roofline", all.length, caption, MOST_LINES, "the longest")) return;
  const shown = all.slice(0, MOST_LINES);
  const names = shortNames(shown);
  const points = shown.map((row, index) => {
    const { unstalled_cycles: issuing, traffic_cycles: moving, beyond_l2_bytes: bytes, cycles, seconds, split } = row.run.estimate;
    const intensity = issuing / moving;
    const traffic = `${formatCount(bytes)} bytes beyond L2, at ${(bytes / seconds / 1e9).toFixed(1)} GB/s; ` +
      `${formatCount(split.ddr_bytes)} bytes of DDR`;
    return {
      type: "scatter",
      mode: "markers",
      name: fold(names[index]).join("<br>"),
      x: [Math.min(intensity, MOST_INTENSITY)],
      y: [issuing / cycles],
      marker: { size: 11, color: PALETTE[index], symbol: intensity > MOST_INTENSITY ? "triangle-right" : "circle" },
      hovertext: hover(row, estimateText(row), traffic),
      hoverinfo: "text",
    };
  });
  const least = Math.min(0.1, ...points.flatMap(({ x, y }) => [x[0], y[0]])) / 1.5;
  const roof = {
    type: "scatter", mode: "lines", x: [least, 1, 1.5 * MOST_INTENSITY], y: [least, 1, 1],
    line: { color: colour("muted") }, showlegend: false, hoverinfo: "skip",
  };
  plot("#roofline", [roof, ...points], {
    xaxis: { type: "log", dtick: 1, title: { text: "Cycles of issue for each cycle of traffic" } },
    yaxis: { type: "log", dtick: "D2", tickformat: ".2~%", title: { text: "Share of the peak rate", standoff: 10 } },
    showlegend: true,
    height: 280 + 20 * points.flatMap(({ name }) => name.split("<br>")).length,
  });
}
