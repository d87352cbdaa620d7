// The head of the page, and the filter that drives the rest.

const newest = report.rows.filter((row) => row.newest);

function drawGlance() {
  const tile = (figure, words, tone) =>
    element("div", { className: "tile" }, element("strong", { className: tone }, figure), words);
  const counted = (test, words, tone) => {
    const count = newest.filter(test).length;
    return tile(formatCount(count), words, count ? tone : "muted");
  };
  const means = Object.entries(report.geometric_means);
  find("#glance").replaceChildren(
    counted((row) => row.run.status === "passed", "passed", "good"),
    counted((row) => row.run.status === "failed", "with wrong output", "bad"),
    counted((row) => row.run.status === "error", "with errors", "bad"),
    counted((row) => row.run.status === "unchecked", "unchecked", "warn"),
    ...(means.length ? [counted((row) => row.verdict === "slower", `slower than the ${report.baseline}`, "bad")] : []),
    ...means.map(([unit, mean]) => tile(`${mean.toFixed(3)}×`, `${unit}, geometric mean`, "")),
  );
}

function drawProvenance() {
  const last = report.rows.at(-1).run;
  const parts = [
    `${plural(newest.length, "case")}, ${plural(report.rows.length, "run")}`,
    last.started && `last run ${shortTime(last.started)} UTC`,
    last.commit && `commit ${shortCommit(last.commit)}`,
    ...Object.entries(last.tools).map(([name, version]) => `${name} ${version}`),
  ];
  find("#provenance").textContent = [parts.filter(Boolean).join(" · "), ...report.notes].join("\n");
}

function drawMissing() {
  find("#missing").hidden = report.missing.length === 0;
  for (const { workload, params, device, target } of report.missing) {
    const words = Object.entries(params).map(([name, value]) => `${name}=${value}`);
    find("#missing ul").append(element("li", {}, `${[workload, ...words].join(" ")} on ${device}, ${target}`));
  }
}

function applyFilter() {
  const words = find("#search").value.split(/\s+/).map(asWords);
  const status = find("#status").value;
  const matching = report.rows.filter(
    (row) => (!status || row.run.status === status) && words.every((word) => row.words.includes(word)));
  const current = matching.filter((row) => row.newest);
  showRows([...(find("#older").checked ? matching : current)]);
  [drawLimit, drawBaseline, drawSamples, drawPower, drawFailures].forEach((draw) => draw(current));
  drawHistory(matching);
  drawProfiles(matching);
  // A panel that opened later may have narrowed one that was already drawn.
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    if (chart.offsetParent) Plotly.Plots.resize(chart);
  }
}

let typing;
find("#search").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilter, 150);
};
find("#status").onchange = find("#older").onchange = applyFilter;
find("#previous").onclick = () => showPage(view.page - 1);
find("#next").onclick = () => showPage(view.page + 1);
find("#older-label").hidden = newest.length === report.rows.length;
matchMedia("(prefers-color-scheme: dark)").onchange = applyFilter;

drawProvenance();
drawGlance();
drawMissing();
applyFilter();
