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
    ["File", run.file?.name ?? null],
    [AGAINST, row.against && [row.against.cost, row.against.version, shortTime(row.against.started)].filter(Boolean).join(", ")],
    ["Checked against", validation.against === "none" ? "nothing" : `${validation.against} (${tolerance})`],
    ["Halide target", run.halide_target],
    ["Limit", counted(run.limit, " packets")],
    ["Instructions", counted(run.instructions)],
    ["HVX instructions", counted(run.hvx_instructions)],
    ["Best sample", run.seconds?.length
      ? `${formatCost("seconds", run.seconds.reduce((a, b) => Math.min(a, b)))} of ${run.seconds.length}` : null],
    ["Estimate", run.estimate && `${formatCost("seconds", run.estimate.seconds)} on ${run.estimate.core}. ${run.estimate.bound}`],
    ["Estimated cycles", row.parts && Object.entries(row.parts).map(([part, cycles]) => `${formatCount(cycles)} ${part}`).join(", ")],
    ["Peak heap", counted(run.heap_bytes, " bytes")],
    ["Peak stack", counted(run.stack_bytes, " bytes")],
    ["Power applied", row.ignores_power ? "no, since only a DSP has modes" : power.applied === null ? null : power.applied ? "yes" : "no"],
    ["Clock", power.clock_hz && `${formatCount(power.clock_hz / 1e6)} MHz`],
    ["Temperature", power.celsius_after === null ? null : `${power.celsius_before} to ${power.celsius_after} °C`],
    ...Object.entries(run.metrics),
    ["Started", run.started],
    ["Commit", run.commit && run.commit + (row.modified ? ", modified" : "")],
    ["Source hash", run.source_hash],
    ...Object.entries(run.tools),
    ...Object.entries(run.device_facts),
  ].filter(([, value]) => value !== null);
  return element("div", {},
    ...(run.status === "passed" ? [] : failureParts(row)),
    ...row.notes.map((note) => element("p", { className: row.warnings.includes(note) ? "warn" : "" }, note)),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, `${value}`)])),
    element("a", { href: addressOf({ case: row.link, open: row.link }) }, "Link to this case"));
}

function failureParts(row) {
  const { picture, mismatches } = row.run.validation;
  const pictured = mismatches.filter((mismatch) => mismatch.picture);
  // An older result has one picture, and nothing on its axes.
  const bare = { output: mismatches[0]?.output ?? "output", picture: { png: picture, dimensions: [], wrong_spans: [] } };
  const figures = (pictured.length || !picture ? pictured : [bare]).map(wrongFigure);
  return [element("pre", { className: "prose" }, row.failure), element("div", { className: "figures" }, ...figures)];
}

function wrongFigure({ output, picture: { png, dimensions, spans, wrong_spans: wrong } }) {
  const alt = `Where '${output}' differs, in red`;
  const image = element("img", { src: `data:image/png;base64,${png}`, alt });
  image.onload = () => {
    // It is never shrunk, which could lose a pixel. The picture of a one-dimensional output is one pixel high.
    const scale = Math.max(1, Math.floor(Math.min(640 / image.naturalWidth, 280 / image.naturalHeight)));
    [image.width, image.height] = [image.naturalWidth, image.naturalHeight].map((side, index) =>
      Math.max(dimensions.length > index ? 140 : 32, side * scale));
  };
  const axes = dimensions.map((dimension, index) => element("div", { className: index ? "axis down" : "axis across" },
    ...[spans[dimension][0], `dimension ${dimension}`, spans[dimension][1]].map((text) => element("span", {}, `${text}`))));
  const places = wrong.map(([first, last], dimension) => `dimension ${dimension} ` +
    (first === last ? `at ${first}` : `from ${first} to ${last}`) + (dimensions.includes(dimension) ? "" : " (not drawn)"));
  const caption = `${alt}${places.length ? `: ${places.join(", ")}` : ""}.`;
  return element("figure", {}, element("div", { className: "plot" }, image, ...axes), element("figcaption", { className: "muted" }, caption));
}

function drawFailures(rows) {
  const failed = rows.filter(hasFailed).sort((a, b) => a.rank - b.rank);
  openPanel("#failures", failed.length, "", MOST_FAILURES, "the first");
  const where = (row) => ` on ${row.place}${row.run.commit ? `, at ${report.steps[row.step]}` : ""}`;
  find("#failures > div").replaceChildren(...failed.slice(0, MOST_FAILURES).map((row) => element("div", { className: "failure" },
    element("strong", {}, row.title), element("span", { className: "muted" }, where(row)), ...failureParts(row))));
}

// A profile is often older than its case's newest run, so every run is searched.
function drawProfiles(rows) {
  const profiled = groupBy(rows.filter((row) => row.run.profile), (row) => row.case)
    .map((runs) => runs.findLast((row) => !row.older_code) ?? runs.at(-1));
  find("#profile").hidden = profiled.length === 0;
  if (!profiled.length) return;
  profiled.sort((a, b) => b.run.profile.layers.length - a.run.profile.layers.length);
  const choice = find("#profile select");
  choice.replaceChildren(...profiled.map((row) => element("option", { selected: row.link === view.profile },
    `${row.title} on ${row.place}, ${report.steps[row.step]}${row.older_code ? " (older code)" : ""}`)));
  choice.onchange = () => {
    remember({ profile: profiled[choice.selectedIndex].link, loops: "" });
    drawProfile(profiled[choice.selectedIndex]);
  };
  drawProfile(profiled[choice.selectedIndex]);
}

function drawProfile(row) {
  const { layers, funcs, loops } = row.run.profile;
  find("#older-profile").hidden = !row.older_code;
  // Both panels are shown or hidden before either is drawn, since each one's width depends on the other.
  const pending = [drawCosts("#layers", layers, ", in the network's order"), drawCosts("#funcs", funcs, "", MOST_FUNCS)];
  pending.forEach((draw) => draw?.());
  find("#loops").replaceChildren(...(loops.length ? [element("h3", {}, "Hot loops"), ...loops.map(loopDetails)] : []));
}

function loopDetails(loop, index) {
  const figures = [
    `${formatCount(loop.packets)} packets`,
    `${loop.packets_per_iteration} in each iteration`,
    `${formatPercent(loop.instructions / (ISSUE_SLOTS * loop.packets_per_iteration))} of slots`,
    `${formatPercent(loop.hvx_instructions / loop.instructions)} HVX`,
    plural(loop.vector_spills, "vector spill"),
  ];
  return element("details", { open: (index === 0) !== isTurned("loops", `${index}`) },
    element("summary", { onclick: () => turn("loops", `${index}`) },
      element("strong", {}, loop.func),
      element("span", { className: "muted" }, ` ${figures.join(", ")}`),
      element("div", {}, loop.verdict)),
    element("pre", {}, loop.assembly));
}
