// The head of the page, and the controls that drive the rest.

function drawGlance() {
  const figure = (text, tone) => element("strong", { className: tone }, text);
  const counted = (show, words, tone) => {
    const count = newest.filter((row) => isShown(row, show)).length;
    const onclick = () => narrow({ show: view.show === show ? "" : show, filter: "", case: "" });
    return element("button", { className: "tile", value: show, onclick }, figure(formatCount(count), count ? tone : "muted"), words);
  };
  const means = Object.entries(report.geometric_means);
  const judged = [counted("regressed", `worse than the ${report.baseline}`, "bad"), counted("faster", "faster", "good")];
  find("#glance").replaceChildren(
    counted("passed", "passed", "good"),
    counted("failed", "with wrong output", "bad"),
    counted("error", "with errors", "bad"),
    ...(newest.some((row) => row.run.status === "unchecked") ? [counted("unchecked", "unchecked", "warn")] : []),
    ...(newest.some((row) => row.verdict) ? judged : []),
    ...means.map(([unit, mean]) =>
      element("div", { className: "tile" }, figure(`${mean.toFixed(3)}×`, ""), `${report.headings[unit].toLowerCase()} vs ${report.baseline}, geometric mean`)),
  );
}

function drawProvenance() {
  const last = newest.at(-1);
  const versions = report.baseline_versions;
  const parts = [
    `${plural(newest.length, "case")}, ${plural(report.rows.length, "run")}`,
    last.run.started && `last run ${shortTime(last.run.started)} UTC`,
    newestVersions.length > 1 ? `${newestVersions.length} versions of the code` : newestVersions[0] && `commit ${newestVersions[0]}`,
    versions.length && `baseline ${versions.length > 3 ? `of ${versions.length} commits` : versions.join(", ")}`,
    toolsText(last),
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

function drawControls() {
  find("#search").value = view.filter;
  find("#status").value = view.show;
  find("#older").checked = Boolean(view.older);
  find("#one-case").hidden = !view.case;
  for (const tile of document.querySelectorAll("button.tile")) tile.ariaPressed = tile.value === view.show;
}

function draw() {
  drawControls();
  const matching = matchingRows();
  const current = matching.filter((row) => row.newest);
  showRows(view.older ? matching : current);
  [drawFailures, drawLimit, drawBaseline, drawSamples, drawCycles, drawRoofline].forEach((each) => each(current));
  // These show all the runs of a case that is listed.
  const cases = new Set((view.older ? matching : current).map((row) => row.case));
  const runs = report.rows.filter((row) => cases.has(row.case));
  [drawPower, drawHistory, drawProfiles].forEach((each) => each(runs));
  // A panel that opened later may have narrowed one that was already drawn.
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    if (chart.offsetParent) Plotly.Plots.resize(chart);
  }
}

function narrow(changes) {
  remember({ ...changes, page: "" });
  draw();
}

let typing;
find("#search").oninput = ({ target }) => {
  view.filter = target.value;
  clearTimeout(typing);
  typing = setTimeout(narrow, 150);
};
find("#status").onchange = ({ target }) => narrow({ show: target.value });
find("#older").onchange = ({ target }) => narrow({ older: target.checked ? "yes" : "" });
find("#one-case").onclick = () => narrow({ case: "" });
find("#history select").onchange = ({ target }) => {
  remember({ measure: target.value });
  draw();
};
find("#history select").append(...Object.entries(report.headings).map(([value, words]) => element("option", { value }, words)));
find("#history select").hidden = Object.keys(report.headings).length < 2;
find("#older-label").hidden = newest.length === report.rows.length;
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
onhashchange = () => {
  readAddress();
  draw();
};

readAddress();
drawProvenance();
drawGlance();
drawMissing();
draw();
