// Where each vote's mark goes. A layout gives `{ height, backdrop, marks, caption }`, a mark `{ vote, x, y, r }`.

import { bottomAxis, extent, label, line, plane, scale, segment, sum, ticks } from "../charts/frame.js";
import { svg } from "../lib/dom.js";
import { number, tellingApart } from "../lib/format.js";
import { ranked } from "./sides.js";

const TRIES = 48;
const MOST_NAMED = 5;
const AFTER_THE_SUM = {
  exp: " That is the logarithm of the prediction.",
  non_negative: " The prediction stops at 0.",
};

/** A few members that are whole models get their names beside them. */
export const areNamed = (votes) => votes.length <= MOST_NAMED && votes.every((vote) => vote.kind);

const heaviest = (votes) => Math.max(...votes.map((vote) => vote.weight)) || 1;

/** Area follows weight. A member with no say keeps a speck, so that it can still be picked. */
function sizer(votes, largest) {
  const most = heaviest(votes);
  return (vote) => Math.max(2, largest * Math.sqrt(Math.max(0, vote.weight) / most));
}

const fitting = (area, n) => Math.min(22, Math.max(2.5, 0.3 * Math.sqrt(area / n)));

/** Gives each vote the first of its places that is free, or else the least crowded. `place` takes 0 to 1. */
function spread(votes, radius, place) {
  const marks = [];
  for (const vote of votes) {
    let best = { room: -Infinity };
    for (let attempt = 0; attempt < TRIES && best.room < 2; attempt++) {
      const [x, y] = place(vote, attempt / TRIES, marks.length);
      const r = radius(vote);
      const gap = (mark) => Math.sqrt((mark.x - x) ** 2 + (mark.y - y) ** 2) - mark.r - r;
      const room = marks.reduce((least, mark) => Math.min(least, gap(mark)), Infinity);
      if (room > best.room) best = { vote, x, y, r, room };
    }
    marks.push(best);
  }
  return marks;
}

function halfCircle(width) {
  const outer = Math.min(width / 2 - 16, 290);
  const at = (turn, reach) => [
    width / 2 - reach * Math.cos(turn * Math.PI),
    outer + 16 - reach * Math.sin(turn * Math.PI),
  ];
  const arc = (from, to, reach, attributes) =>
    svg("path", { d: `M${at(from, reach)} A${reach},${reach} 0 0 1 ${at(to, reach)}`, ...attributes });
  return { outer, at, arc, centre: at(0, 0) };
}

/** Seats in a chamber, one side after another. */
export function chamber({ votes: { trees }, sides }, width) {
  const votes = sides.flatMap((side) => side.votes);
  const { outer, at, centre } = halfCircle(width);
  const nRows = Math.max(1, Math.round(Math.sqrt(votes.length / 4.2)));
  const reaches = Array.from({ length: nRows }, (_, row) => outer * (0.38 + (0.62 * (row + 0.5)) / nRows));
  const seated = (rows) => Math.round((votes.length * sum(reaches.slice(0, rows))) / sum(reaches));
  const seats = reaches
    .flatMap((reach, row) => {
      const n = seated(row + 1) - seated(row);
      return Array.from({ length: n }, (_, seat) => ({ reach, turn: (seat + 0.5) / n }));
    })
    .sort((a, b) => a.turn - b.turn);
  const gap = Math.min((outer * 0.62) / nRows, (Math.PI * sum(reaches)) / votes.length);
  const radius = sizer(votes, Math.min(30, gap * 0.42));
  return {
    height: outer + 28,
    backdrop: label(centre[0], centre[1] - 8, number(trees.length), "middle", "total"),
    marks: seats.map(({ turn, reach }, seat) => {
      const [x, y] = at(turn, reach);
      return { vote: votes[seat], x, y, r: radius(votes[seat]) };
    }),
    caption: "Size shows weight.",
  };
}

/** The row at the centre and each tree at its distance, in a wedge as wide as its side's weight. */
export function byDistance({ sides }, width) {
  const votes = sides.flatMap((side) => side.votes);
  const { outer, at, arc, centre } = halfCircle(width);
  const total = sum(sides.map((side) => side.weight));
  // Sized for the mean weight, or one very near tree would shrink all the others to specks.
  const radius = sizer(votes, fitting(outer * outer * 0.6 * heaviest(votes), total));
  const largest = Math.max(...votes.map(radius));
  const reach = scale(extent(votes.map((vote) => vote.distance)), [outer * 0.24, outer - largest - 6]);
  // Part of the width goes by head count, so that a side with no say still has room.
  const widths = sides.map((side) => (0.9 * side.weight) / total + (0.1 * side.votes.length) / votes.length);
  const wedges = sides.map((side, index) => ({ ...side, from: sum(widths.slice(0, index)), width: widths[index] }));
  const wedgeOf = new Map(wedges.flatMap((wedge) => wedge.votes.map((vote) => [vote, wedge])));

  const place = (vote, attempt, index) => {
    const wedge = wedgeOf.get(vote);
    const edge = Math.min(wedge.width / 2, (radius(vote) + 2) / reach(vote.distance) / Math.PI);
    const along = (index * 0.618 + attempt) % 1;
    return at(wedge.from + edge + along * (wedge.width - 2 * edge), reach(vote.distance));
  };
  const rings = ticks(reach, outer / 60).map((distance) => [
    arc(0, 1, reach(distance), { class: "grid" }),
    label(centre[0] + reach(distance), centre[1] + 18, number(distance)),
  ]);
  const shades = wedges.map(({ from, width: span, paint }) => [
    svg("path", {
      d: `M${centre} L${at(from, outer)} A${outer},${outer} 0 0 1 ${at(from + span, outer)}Z`,
      class: "wedge",
      style: { fill: paint },
    }),
    arc(from, from + span, outer + 4, { class: "rim", style: { stroke: paint } }),
  ]);
  return {
    height: outer + 42,
    backdrop: [
      shades,
      rings,
      svg("circle", { cx: centre[0], cy: centre[1], r: 5, class: "origin" }),
      label(centre[0], centre[1] + 20, "this row", "middle", "strong"),
      label(centre[0] - outer, centre[1] + 18, "distance", "start"),
    ],
    marks: spread(
      votes.toSorted((a, b) => a.distance - b.distance),
      radius,
      place,
    ),
    caption: "One grown nearer to this row lies nearer the centre, and its size shows its weight.",
  };
}

/** A swarm along the values that the members give. */
export function byValue({ sides, prediction }, width) {
  const votes = sides.flatMap((side) => side.votes);
  const floor = 240;
  const x = scale(extent([prediction.value, ...votes.map((vote) => vote.value)]), [36, width - 36]);
  const place = (vote, attempt) => {
    const side = Math.round(attempt * TRIES) % 2 ? 1 : -1;
    return [x(vote.value), 132 + side * attempt * 96];
  };
  // A line each, or their names would run into one another.
  const inLines = (radius) =>
    votes.map((vote, at) => ({ vote, x: x(vote.value), y: 36 + (200 * (at + 0.7)) / votes.length, r: radius(vote) }));
  const middle = x(prediction.value);
  return {
    height: floor + 48,
    backdrop: [
      segment(x.from, floor, x.to, floor, "grid"),
      bottomAxis(x, floor, "Value"),
      segment(middle, 22, middle, floor, "guide"),
      label(middle, 14, "prediction", "middle", "strong"),
    ],
    marks: areNamed(votes)
      ? inLines(sizer(votes, 10))
      : spread(votes, sizer(votes, fitting(width * 100, votes.length)), place),
    caption: "It stands at the value that it gives. Size shows weight.",
  };
}

/** The sum so far, member by member. For classes, it is the lead of the likeliest over the next. */
export function runningSum({ votes, sides, prediction }, width) {
  const [first, second] = prediction.probabilities ? ranked(prediction).map(([name]) => name) : [];
  const lead = (scores) => (scores[first] ?? 0) - (scores[second] ?? 0);
  const isNumeric = first === undefined;
  const start = isNumeric ? Number(votes.base) : lead(votes.base);
  let total = start;
  const totals = votes.trees.map((vote) => (total += vote.weight * (isNumeric ? vote.value : lead(vote.scores))));

  const height = 320;
  const format = (step) => (step < 0 ? "start" : number(step));
  const across = { extent: [-1, totals.length - 1], name: "In order, from the first", smallestStep: 1, format };
  const { x, y, axes } = plane(width, height, across, { extent: extent([isNumeric ? start : 0, start, ...totals]) });
  const level = tellingApart([start, total]);
  const shown = sides.flatMap((side) => side.votes).sort((a, b) => a.tree - b.tree);
  const radius = sizer(shown, Math.min(12, Math.max(4.5, (0.8 * width) / shown.length)));
  return {
    height,
    backdrop: [
      axes,
      !isNumeric && segment(x.from, y(0), x.to, y(0), "guide"),
      line(
        [start, ...totals].map((value, step) => [x(step - 1), y(value)]),
        "trail",
      ),
    ],
    marks: shown.map((vote) => ({ vote, x: x(vote.tree), y: y(totals[vote.tree]), r: radius(vote) })),
    caption: isNumeric
      ? `The sum so far goes from ${level(start)} to ${level(total)}.${AFTER_THE_SUM[votes.link] ?? ""}`
      : `The lead of ${first} over ${second}, in log-odds, goes from ${number(start)} to ${number(total)}.`,
  };
}
