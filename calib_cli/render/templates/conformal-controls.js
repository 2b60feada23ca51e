// The explainer's state, the controls that change it, and the words that follow from it.

const TRIALS = 10000;
const MOST_N = 1e10;
const element = (id) => document.getElementById(id);
const say = (id, words) => (element(id).textContent = words);
const random = seededRandom(given.seed);
const state = { n: given.n, alpha: parseAlpha(given.alpha), drawn: given.drawn, tally: null };

function drawOnce() {
  state.tally = null;
  state.drawn = state.n > MOST_DRAWN ? null : { edges: drawEdges(state.n, random), test: random() };
}

function runSimulation(mode) {
  const nextEdges = () => (mode === "marginal" ? drawEdges(state.n, random) : state.drawn.edges);
  state.tally = { mode, ...simulate(state.n, TRIALS, nextEdges, random) };
}

function render() {
  const level = complement(state.alpha);
  const k = conformalRank(state.n, level);
  showGuarantee(state.n, k, level);
  showDraw(state.drawn, k);
  showSlots(state, k);
  drawDensity(element("density"), state.n, k, toNumber(level), state.drawn?.edges[k]);
}

function showGuarantee(n, k, level) {
  const [target, coverage, infinite] = [toNumber(level), k / (n + 1), k > n];
  const places = Math.max(1, Math.ceil(Math.log10(n) / 2) - 1);
  const [promise, sure] = [shortPercent(target), shortPercent(given.assurance)];
  say("target", promise);
  say("k", whole(k));
  const exact = infinite || coverage === target;
  say("coverage", exact ? shortPercent(coverage) : percent(coverage, places));
  say("below", percent(infinite ? 0 : betaBelow(k, n + 1 - k, target)));
  const least = whole(leastSize(level));
  say("infinite", infinite ? `The bound is infinite: ${promise} takes n = ${least} or more.` : "");

  const range = () => betaCentral(k, n + 1 - k, given.assurance).map((x) => percent(x, places));
  const spread = infinite ? "Every set covers 100%" : `${sure} of sets cover ${range().join(" – ")}`;
  const margin = `${promise} ± ${parseFloat(shortPercent(given.margin))} points`;
  const needed = whole(sizeNeeded(level, given.margin, given.assurance));
  say("spread", `${spread}. To be ${sure} sure of covering ${margin}, use n = ${needed} or more.`);
}

function showDraw(drawn, k) {
  for (const id of ["draw", "marginal", "conditional"]) element(id).disabled = !drawn;
  for (const id of ["line", "bars"]) element(id).style.display = drawn ? "" : "none";
  if (!drawn) {
    say("outcome", `This page draws and simulates up to n = ${whole(MOST_DRAWN)}.`);
    return;
  }
  drawLine(element("line"), drawn, k);
  const slot = slotOf(drawn.edges, drawn.test);
  say("outcome", `The test point fell in slot ${slot + 1}, ${side(slot < k)} the interval. `
    + `Frozen, this calibration set would cover ${percent(drawn.edges[k])}.`);
}

function showSlots({ n, drawn, tally }, k) {
  element("slots").hidden = !tally;
  if (tally) {
    const hits = tally.counts.slice(0, k).reduce((sum, count) => sum + count);
    const lesson = tally.mode === "marginal"
      ? "With the set redrawn every trial, the slots are even. The bounds below are means."
      : "With the set frozen, wide slots catch more, however many trials are run.";
    say("result", `Covered ${percent(hits / TRIALS)} of ${whole(TRIALS)} test points. ${lesson}`);
    drawBars(element("bars"), tally.counts.map((count) => count / TRIALS), k);
    fillTable(tally, k, String(n).length + 2);
  } else if (drawn) {
    say("result", "For the set shown, each slot's chance is its width. Run a simulation to count.");
    drawBars(element("bars"), drawn.edges.slice(1).map((edge, i) => edge - drawn.edges[i]), k);
  } else {
    say("result", `Over all calibration sets, each slot's chance is 1/${whole(n + 1)}.`);
  }
}

function fillTable({ counts, edges }, k, places) {
  const body = element("slots").querySelector("tbody");
  body.replaceChildren();
  counts.forEach((count, index) => {
    const bounds = [edges[index], edges[index + 1]].map((edge) => edge.toFixed(places));
    const cells = [whole(index + 1), ...bounds, whole(count), percent(count / TRIALS, 2)];
    const row = body.insertRow();
    for (const textContent of [...cells, side(index < k)]) {
      Object.assign(row.insertCell(), { textContent, className: "number" });
    }
  });
}

function parseSize(text) {
  const n = Number(text.replaceAll(",", ""));
  return Number.isInteger(n) && n >= 1 && n <= MOST_N ? n : null;
}

// Ties a slider and a box to one value of the state. The box also takes what the slider cannot.
function connect(name, text, parse, rule) {
  const [slider, box] = [element(`${name}-slider`), element(`${name}-box`)];
  slider.value = box.value = text;
  for (const [source, twin] of [[slider, box], [box, slider]]) {
    source.addEventListener("input", () => {
      const value = parse(source.value.trim());
      say("refusal", value ? "" : rule);
      if (!value) return;
      twin.value = name === "n" ? value : toNumber(value);
      state[name] = value;
      // A new α only moves the bound, so the set and its counts stay.
      if (name === "n") drawOnce();
      render();
    });
  }
}

function onClick(id, action) {
  element(id).addEventListener("click", () => {
    action(id);
    render();
  });
}

connect("n", given.n, parseSize, `n must be a whole number from 1 to ${whole(MOST_N)}.`);
connect("alpha", toNumber(state.alpha), parseAlpha, "α must be a decimal between 0 and 1.");
onClick("draw", drawOnce);
onClick("marginal", runSimulation);
onClick("conditional", runSimulation);
addEventListener("resize", render);
element("explainer").hidden = false;
render();
