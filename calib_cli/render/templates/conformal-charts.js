// The explainer's three charts, drawn at the width that they have on the screen.

const whole = (count) => count.toLocaleString("en");
const percent = (share, places = 1) => `${(100 * share).toFixed(places)}%`;
const shortPercent = (share) => `${Number((100 * share).toPrecision(9))}%`;
const side = (inside) => (inside ? "inside" : "outside");

function roundTicks(low, high, most) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

// An emptied chart. Marks take x in data units, and y as a share of the plot's height.
function chart(svg, height, [low, high], left = 8) {
  const width = svg.clientWidth;
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const toX = (x) => left + ((x - low) / (high - low)) * (width - left - 8);
  const toY = (y) => height - 40 - y * (height - 60);

  function add(tag, kind, attributes, words = "") {
    const mark = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const entry of Object.entries({ class: kind, ...attributes })) mark.setAttribute(...entry);
    mark.textContent = words;
  }
  const marks = {
    line: (kind, x1, y1, x2, y2) =>
      add("line", kind, { x1: toX(x1), y1: toY(y1), x2: toX(x2), y2: toY(y2) }),
    dot: (kind, x, y, r) => add("circle", kind, { cx: toX(x), cy: toY(y), r }),
    shape: (kind, points) =>
      add("path", kind, { d: `M${points.map(([x, y]) => `${toX(x)} ${toY(y)}`).join("L")}` }),
    box: (kind, x1, y1, x2, y2) => marks.shape(kind, [[x1, y1], [x1, y2], [x2, y2], [x2, y1]]),
    // Centred on x, unless that would cross the chart's edge.
    text(kind, x, y, dy, words) {
      const half = 3.6 * words.length;
      const centre = Math.min(Math.max(toX(x), half), width - half);
      add("text", kind, { x: centre, y: toY(y) + dy, "text-anchor": "middle" }, words);
    },
    xAxis(title, ticks, format) {
      marks.line("axis", low, 0, high, 0);
      for (const x of ticks) {
        marks.line("axis", x, 0, x, -4 / (height - 60));
        marks.text("axis", x, 0, 17, format(x));
      }
      marks.text("axis", (low + high) / 2, 0, 35, title);
    },
    gridLine(y, words) {
      marks.line("grid", low, y, high, y);
      add("text", "axis", { x: left - 6, y: toY(y) + 4, "text-anchor": "end" }, words);
    },
  };
  return marks;
}

function drawLine(svg, { edges, test }, k) {
  const plot = chart(svg, 150, [0, 1]);
  const [n, bound] = [edges.length - 2, edges[k]];
  plot.box("interval shade inside", 0, 0, bound, 0.6);
  plot.line("axis", 0, 0.3, 1, 0.3);
  for (const score of edges.slice(1, -1)) {
    if (n <= 40) plot.dot("score", score, 0.3, 4);
    else plot.line("score", score, 0.2, score, 0.4);
  }
  if (k <= n) {
    plot.line("bound", bound, 0, bound, 0.6);
    plot.dot("", bound, 0.3, 6);
  }
  const kind = side(test <= bound);
  plot.line(kind, test, 0.3, test, 0.95);
  plot.dot(`test ${kind}`, test, 0.95, 5);
  plot.text(kind, test, 0.95, -10, "test point");
  plot.text("", bound, 0.6, -6, k <= n ? `bound: k = ${k}` : "no bound");
  plot.xAxis("score (the interval is shaded)", roundTicks(0, 1, 5), (x) => x.toFixed(1));
}

function drawBars(svg, frequencies, k) {
  const count = frequencies.length;
  const plot = chart(svg, 240, [0.4, count + 0.6], 46);
  const top = 1.08 * Math.max(...frequencies);
  for (const y of roundTicks(0, top, 6)) plot.gridLine(y / top, shortPercent(y));
  const half = count <= 40 ? 0.38 : 0.5;
  frequencies.forEach((frequency, index) => {
    plot.box(`bar ${side(index < k)}`, index + 1 - half, 0, index + 1 + half, frequency / top);
  });
  plot.line("reference", 0.4, 1 / count / top, count + 0.6, 1 / count / top);
  const ticks = roundTicks(0.4, count + 0.6, count <= 10 ? 11 : 8).filter(Number.isInteger);
  plot.xAxis(`slot (dashed: 1/${whole(count)})`, ticks, whole);
}

function drawDensity(svg, n, k, target, drawnCoverage) {
  const [a, b] = [k, n + 1 - k];
  const ends = b ? betaCentral(a, b, 0.9999) : [0, 1];
  const marked = drawnCoverage ?? target;
  const [low, high] = [Math.min(...ends, target, marked), Math.max(...ends, target, marked)];
  const plot = chart(svg, 240, [low, high]);
  if (b) {
    const sides = [[low, target], [target, high]].map(([from, to]) =>
      Array.from({ length: 129 }, (_, index) => Math.min(1, from + ((to - from) * index) / 128)));
    const peak = Math.max(...sides.flat().map((x) => betaDensity(a, b, x)));
    sides.forEach((xs, above) => {
      const curve = xs.map((x) => [x, (0.95 * betaDensity(a, b, x)) / peak]);
      plot.shape(`area ${side(above)}`, [[xs[0], 0], ...curve, [xs.at(-1), 0]]);
    });
  } else {
    plot.line("bound inside", 1, 0, 1, 0.95);
  }
  plot.line("reference", target, 0, target, 1);
  plot.text("", target, 1, -6, `target ${shortPercent(target)}`);
  const title = drawnCoverage ? "coverage (dot: the set shown)" : "coverage";
  plot.xAxis(title, roundTicks(low, high, 6), shortPercent);
  if (drawnCoverage) plot.dot("", drawnCoverage, 0, 5);
}
