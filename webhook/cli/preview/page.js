"use strict";
// A large cluster has tens of thousands of workloads, so rows are drawn a batch at a time.
const BATCH = 200;
const byId = (id) => document.getElementById(id);
const labels = Object.fromEntries([...byId("effect").options].map((each) => [each.value, each.text]));
const rows = JSON.parse(byId("rows").textContent);
for (const row of rows) {
  const parts = [`${row.namespace}/${row.name}`, row.pods, row.before, row.after, row.lead, row.why];
  row.text = parts.flat().join(" ").toLowerCase();
}
let matches = [];

// Strings become text nodes, never markup.
function element(tag, children, className = "") {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function draw(row) {
  const rank = ([values, name]) => element("td", [values, element("small", [name])]);
  const count = `${row.pods.length} pod${row.pods.length === 1 ? "" : "s"} in ${row.namespace}`;
  const pods = element("details", [element("summary", [count]), element("small", [row.pods.join("\n")])], "quiet");
  const tags = row.effects.map((effect) => element("span", [labels[effect]], `tag ${effect}`));
  const lead = row.lead.map((line) => element("div", [line]));
  return element("tr", [
    element("td", [element("b", [row.name]), pods]),
    rank(row.before),
    rank(row.after),
    element("td", [...tags, ...lead, element("small", [row.why])]),
  ]);
}

function showMore() {
  const body = byId("workloads").tBodies[0];
  body.append(...matches.slice(body.rows.length, body.rows.length + BATCH).map(draw));
  byId("more").hidden = body.rows.length === matches.length;
  const none = rows.length ? "No workload matches." : "No workload changes.";
  byId("count").textContent = matches.length ? `Showing ${body.rows.length} of ${matches.length}.` : none;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const effect = byId("effect").value;
  matches = rows.filter(
    (row) => (!effect || row.effects.includes(effect)) && words.every((word) => row.text.includes(word)),
  );
  byId("workloads").tBodies[0].replaceChildren();
  showMore();
}

function showChart() {
  document.querySelectorAll(".chart").forEach((chart, position) => {
    chart.hidden = position !== byId("resource").selectedIndex;
  });
}

byId("search").addEventListener("input", filter);
byId("effect").addEventListener("change", filter);
byId("more").addEventListener("click", showMore);
byId("resource").addEventListener("change", showChart);
filter();
showChart();
