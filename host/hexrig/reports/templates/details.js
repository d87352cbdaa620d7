// What is known of one run: its facts, its failure and its profile.

const MOST_FAILURES = 10;
const MOST_FUNCS = 40;
const ISSUE_SLOTS = 4;

function runDetails(row) {
  const { run } = row;
  const { power, validation } = run;
  const counted = (count, unit = "") => (count === null ? null : `${formatCount(count)}${unit}`);
  const tolerance = `absolute tolerance ${validation.absolute}, relative ${validation.relative}`;
  const facts = [
    ["Parameters", row.params || null],
    ["Checked against", validation.against === "none" ? "nothing" : `${validation.against} (${tolerance})`],
    ["Halide target", run.halide_target],
    ["Limit", counted(run.limit, " packets")],
    ["Instructions", counted(run.instructions)],
    ["HVX instructions", counted(run.hvx_instructions)],
    ["Best sample", run.seconds?.length
      ? `${formatCost("seconds", run.seconds.reduce((a, b) => Math.min(a, b)))} of ${run.seconds.length}` : null],
    ["Estimate", run.estimate && `${formatCost("seconds", run.estimate.seconds)} on ${run.estimate.core}. ${run.estimate.bound}`],
    ["Peak heap", counted(run.heap_bytes, " bytes")],
    ["Peak stack", counted(run.stack_bytes, " bytes")],
    ["Power applied", power.applied === null ? null : power.applied ? "yes" : "no"],
    ["Clock", power.clock_hz && `${formatCount(power.clock_hz / 1e6)} MHz`],
    ["Temperature", power.celsius_after === null ? null : `${power.celsius_before} to ${power.celsius_after} °C`],
    ...Object.entries(run.metrics),
    ["Started", run.started],
    ["Commit", run.commit],
    ["Source hash", run.source_hash],
    ...Object.entries(run.tools),
    ...Object.entries(run.device_facts),
  ].filter(([, value]) => value !== null);
  return element("div", {},
    ...(run.status === "passed" ? [] : failureParts(row)),
    ...row.notes.map((note) => element("p", { className: "warn" }, note)),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, `${value}`)])));
}

function failureParts(row) {
  const { picture, mismatches } = row.run.validation;
  const parts = [element("pre", { className: "prose" }, row.failure)];
  if (!picture) return parts;
  const alt = `Where ${mismatches.length ? `'${mismatches[0].output}'` : "the output"} differs, in red`;
  const image = element("img", { src: `data:image/png;base64,${picture}`, alt });
  image.onload = () => {
    // The picture of a one-dimensional output is one pixel high.
    const scale = Math.min(640 / image.naturalWidth, 280 / image.naturalHeight);
    [image.width, image.height] = [image.naturalWidth, image.naturalHeight].map((side) => Math.max(32, side * scale));
  };
  return [...parts, element("figure", {}, image, element("figcaption", { className: "muted" }, `${alt}.`))];
}

const runName = (row) => [element("strong", {}, row.title), element("span", { className: "muted" }, ` on ${row.place}`)];

function drawFailures(rows) {
  const failed = rows.filter((row) => row.run.status !== "passed");
  openPanel("#failures", failed.length, "", MOST_FAILURES, "the first");
  find("#failures > div").replaceChildren(...failed.slice(0, MOST_FAILURES).map((row) =>
    element("div", { className: "failure" }, ...runName(row), ...failureParts(row))));
}

// A profile is often older than its case's newest run, so every run is searched.
function drawProfiles(rows) {
  const profiled = groupBy(rows.filter((row) => row.run.profile), (row) => row.case).map((runs) => runs.at(-1));
  find("#profile").hidden = profiled.length === 0;
  if (!profiled.length) return;
  profiled.sort((a, b) => b.run.profile.layers.length - a.run.profile.layers.length);
  const choice = find("#profile select");
  choice.replaceChildren(...profiled.map((row) =>
    element("option", {}, `${row.title} on ${row.place} ${shortCommit(row.run.commit)}`)));
  choice.onchange = () => drawProfile(profiled[choice.selectedIndex].run.profile);
  choice.onchange();
}

function drawProfile({ layers, funcs, loops }) {
  // Both panels are shown or hidden before either is drawn, since each one's width depends on the other.
  const pending = [drawCosts("#layers", layers, ", in the network's order"), drawCosts("#funcs", funcs, "", MOST_FUNCS)];
  pending.forEach((draw) => draw?.());
  find("#loops").replaceChildren(...(loops.length ? [element("h3", {}, "Hot loops"), ...loops.map(loopDetails)] : []));
}

function loopDetails(loop, index) {
  const figures = [
    `${formatCount(loop.packets)} packets`,
    `${loop.packets_per_iteration} an iteration`,
    `${formatPercent(loop.instructions / (ISSUE_SLOTS * loop.packets_per_iteration))} of slots`,
    `${formatPercent(loop.hvx_instructions / loop.instructions)} HVX`,
    plural(loop.vector_spills, "vector spill"),
  ];
  return element("details", { open: index === 0 },
    element("summary", {},
      element("strong", {}, loop.func),
      element("span", { className: "muted" }, ` ${figures.join(", ")}`),
      element("div", {}, loop.verdict)),
    element("pre", {}, loop.assembly));
}
