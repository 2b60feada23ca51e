// The formulas of maths/conformal.py and maths/slots.py, for the sliders and buttons.
// A level is a fraction of two BigInts, so that the rank is exact.

// "0.18" or "9/50" as a fraction; null unless it is at least 1e-9 away from 0 and 1.
function parseAlpha(text) {
  const ratio = text.match(/^(\d+)\/(\d+)$/);
  const decimal = text.match(/^0?[.,](\d+)$/);
  if (!ratio && !decimal) return null;
  const top = BigInt((ratio ?? decimal)[1]);
  const bottom = ratio ? BigInt(ratio[2]) : 10n ** BigInt(decimal[1].length);
  const inRange = [top, bottom - top].every((part) => part > 0n && part * 10n ** 9n >= bottom);
  return inRange ? { top, bottom } : null;
}

const complement = ({ top, bottom }) => ({ top: bottom - top, bottom });
const toNumber = ({ top, bottom }) => Number(`${(top * 10n ** 40n) / bottom}e-40`);
const ceiling = (top, bottom) => Number((top + bottom - 1n) / bottom);
const conformalRank = (n, level) => ceiling(level.top * BigInt(n + 1), level.bottom);
const leastSize = (level) => ceiling(level.top, level.bottom - level.top);

// Stirling's series, after stepping up to where it is accurate.
function logGamma(x) {
  if (x < 20) return logGamma(x + 1) - Math.log(x);
  const series = 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5);
  return (x - 0.5) * Math.log(x) - x + 0.5 * Math.log(2 * Math.PI) + series;
}

function betaDensity(a, b, x) {
  const power = (exponent, log) => (exponent === 0 ? 0 : exponent * log);
  const scale = logGamma(a + b) - logGamma(a) - logGamma(b);
  return Math.exp(scale + power(a - 1, Math.log(x)) + power(b - 1, Math.log1p(-x)));
}

function betaBelow(a, b, x) {
  if (x <= 0 || x >= 1) return Number(x >= 1);
  // The continued fraction converges quickly only on the near side of the mean.
  return x < (a + 1) / (a + b + 2) ? betaTail(a, b, x) : 1 - betaTail(b, a, 1 - x);
}

// The incomplete beta function's continued fraction, by Lentz's method.
function betaTail(a, b, x) {
  let [fraction, c, d] = [1, 1, 0];
  for (let step = 1; step < 1e6; step++) {
    const m = step >> 1;
    const factor = step % 2 ? -(a + m) * (a + b + m) : m * (b - m);
    const term = (factor * x) / ((a + step - 1) * (a + step));
    d = 1 / (1 + term * d || 1e-300);
    c = 1 + term / c || 1e-300;
    fraction *= c * d;
    if (step % 2 && Math.abs(c * d - 1) < 1e-14) break;
  }
  return (betaDensity(a, b, x) * x * (1 - x)) / (a * fraction);
}

// The range that holds this share of Beta(a, b).
function betaCentral(a, b, share) {
  return [(1 - share) / 2, (1 + share) / 2].map((chance) => {
    let x = 0.5;
    for (let step = 0.25; step > 1e-15; step /= 2) x += betaBelow(a, b, x) < chance ? step : -step;
    return x;
  });
}

// The n from which on the bound is finite and coverage is within the margin that surely.
function sizeNeeded(level, margin, assurance) {
  const target = toNumber(level);
  const enough = (n, k) => {
    const below = (coverage) => betaBelow(k, n + 1 - k, coverage);
    return k < n + 1 && below(target + margin) - below(target - margin) >= assurance;
  };
  const howeverRounded = (n) => enough(n, target * (n + 1)) && enough(n, target * (n + 1) + 1);
  let n = 1;
  while (!howeverRounded(n)) n *= 2;
  for (let step = n / 2; step >= 1; step /= 2) if (howeverRounded(n - step)) n -= step;
  while (enough(n - 1, conformalRank(n - 1, level))) n--;
  return n;
}

// Uniform numbers from a seed: a counter, scrambled by MurmurHash3's finaliser.
function seededRandom(seed) {
  let counter = seed >>> 0;
  return () => {
    let bits = (counter = (counter + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  };
}

// The edges are 0, the sorted calibration scores, and 1.
function drawEdges(n, random) {
  const edges = new Float64Array(n + 2);
  for (let index = 1; index <= n; index++) edges[index] = random();
  edges[n + 1] = 1;
  return edges.sort();
}

const slotOf = (edges, score) => edges.findIndex((edge) => edge > score) - 1;

// Counts of test scores by slot, and the mean edges of the sets that `nextEdges` gave.
function simulate(n, trials, nextEdges, random) {
  const counts = new Array(n + 1).fill(0);
  const sums = new Float64Array(n + 2);
  for (let trial = 0; trial < trials; trial++) {
    const edges = nextEdges();
    counts[slotOf(edges, random())]++;
    for (let index = 0; index < n + 2; index++) sums[index] += edges[index];
  }
  return { counts, edges: sums.map((sum) => sum / trials) };
}
