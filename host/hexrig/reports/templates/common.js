// The data, and what every part of the page uses to show it.

const report = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

const STATUS_WORDS = { passed: "passed", failed: "wrong output", error: "error", unchecked: "unchecked" };
const VERDICT_TONES = { slower: "bad", "newly failing": "bad", "still failing": "bad", faster: "good", fixed: "good" };

// Children are appended as nodes or as text, never as markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null));
  return node;
}

const formatCount = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }).format;
const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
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

// The filter matches the starts of words, so that "pool" finds max_pool and "low" does not find "slower".
const asWords = (text) => ` ${text}`.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ");
const shortCommit = (commit) => commit?.replace(/^([0-9a-f]{8})[0-9a-f]+/, "$1") ?? "";
const shortTime = (started) => started?.slice(0, 16).replace("T", " ") ?? "";

for (const [order, row] of report.rows.entries()) {
  const { run } = row;
  [row.unit, row.value] = row.cost ?? [null, null];
  row.order = order;
  row.judgement = row.ratio_of === "estimate" ? `${row.verdict}, by the estimate` : row.verdict;
  // An estimated time says more than a count of packets, and less than a measured time.
  row.ranked = row.unit === "packets" && row.measures.estimate ? ["estimate", row.measures.estimate[0]] : row.cost;
  row.title = `${run.workload} ${row.brief_params}`.trim();
  row.place = [run.device, run.target, run.power.requested].filter(Boolean).join(", ");
  row.words = asWords(`${run.workload} ${row.params} ${row.place} ${run.commit ?? ""} ${row.verdict ?? ""}`);
}

// Charts have little room, so a row is named by what sets it apart from the others that are drawn.
function shortNames(rows, { power = true } = {}) {
  const differs = (group, valueOf) => group.some((row) => valueOf(row) !== valueOf(group[0]));
  const places = [(row) => row.run.device, (row) => row.run.target, (row) => (power ? row.run.power.requested : "")];
  const shownPlaces = places.filter((valueOf) => differs(rows, valueOf));
  return rows.map((row) => {
    const kin = rows.filter((other) => other.run.workload === row.run.workload);
    const params = Object.entries(row.run.params)
      .filter(([name]) => differs(kin, (other) => other.run.params[name]))
      .map(([name, value]) => `${name}=${value}`);
    return [row.run.workload, ...shownPlaces.map((valueOf) => valueOf(row)), ...params].filter(Boolean).join(" ");
  });
}
