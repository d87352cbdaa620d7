// The data, and what every part of the page uses to show it.

const report = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const STATUS_WORDS = { passed: "passed", failed: "wrong output", error: "error", unchecked: "unchecked" };
const AGAINST = report.baseline[0].toUpperCase() + report.baseline.slice(1);
const VERDICT_TONES = { slower: "bad", "newly failing": "bad", "still failing": "bad", faster: "good", fixed: "good" };

// Children are appended as nodes or as text, never as markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null));
  return node;
}

const formatCount = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const formatChange = new Intl.NumberFormat("en-US",
  { style: "percent", minimumFractionDigits: 1, signDisplay: "exceptZero" }).format;
const formatRatio = (ratio) => `${ratio.toFixed(ratio < 100 ? 2 : 0)}×`;
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatCost(unit, value) {
  if (unit === "estimate") return `${formatCost("seconds", value)} (estimate)`;
  if (unit !== "seconds") return `${formatCount(value)} ${unit}`;
  const [name, size] = [["s", 1], ["ms", 1e-3], ["µs", 1e-6]].find(([, size]) => value >= size) ?? ["ns", 1e-9];
  return `${Number((value / size).toPrecision(3))} ${name}`;
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

// The data spells microseconds as a terminal does.
const withMicro = (text) => text.replace(/(?<=\d) us\b/, " µs");
const shortTime = (started) => started?.slice(0, 16).replace("T", " ") ?? "";
const hasFailed = (row) => row.run.status === "failed" || row.run.status === "error";
const wasNotApplied = (row) => row.ignores_power || row.run.power.applied === false;
const toolsText = (row) => Object.entries(row.run.tools).map(([name, version]) => `${name} ${version}`).join(" · ");

for (const [order, row] of report.rows.entries()) {
  const { run } = row;
  [row.unit, row.value] = row.cost ?? [null, null];
  row.order = order;
  for (const cell of Object.values(row.measures)) cell[1] = withMicro(cell[1]);
  if (row.against) row.against.cost = withMicro(row.against.cost);
  // These stay the same when the report is written again with more runs.
  row.id = row.newest ? row.link : `${row.link}-${run.started?.replace(/\D/g, "") ?? order}`;
  row.judgement = row.ratio_of === "estimate" ? `${row.verdict}, by the estimate` : row.verdict;
  // An estimated time says more than a count of packets, and less than a measured time.
  row.ranked = row.unit === "packets" && row.measures.estimate ? ["estimate", row.measures.estimate[0]] : row.cost;
  row.title = `${row.name} ${row.brief_params}`.trim();
  row.place = [run.device, run.target, run.power.requested].filter(Boolean).join(", ");
}

const newest = report.rows.filter((row) => row.newest);
// The commits, modified or not, at which the cases last ran.
const newestVersions = [...new Set(newest.filter((row) => row.run.commit).map((row) => report.steps[row.step]))];
