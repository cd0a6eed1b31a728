// The sides that members take: a class each or, for a number, down and up.

import { colour, sum } from "../charts/frame.js";
import { areEqual, tellingApart } from "../lib/format.js";

export const classColour = (version, label) => colour(version.classes.findIndex((each) => `${each}` === `${label}`));

/** Whether the votes are steps from a start, as in boosting, and not shares of an average. */
export function isRunningSum({ link, base, trees }, version) {
  // Within a blend, boosting has no link of its own.
  if (version.classes) return link === "softmax" ? !isForest(trees) : trees.some(hasNegativeScore);
  return link === "exp" || Number(base) !== 0 || Math.abs(sum(trees.map((vote) => vote.weight)) - 1) > 1e-6;
}

const hasNegativeScore = ({ scores }) => Object.values(scores).some((score) => score < 0);
const givesShares = (vote) => !hasNegativeScore(vote) && Math.abs(sum(Object.values(vote.scores)) - 1) < 1e-4;

/** Trees that each share one vote among the classes, and weigh alike or by distance. A softmax only calibrates them. */
const isForest = (trees) =>
  trees.every(
    (vote) => !vote.kind && givesShares(vote) && (vote.distance != null || +vote.weight === +trees[0].weight),
  );

/** For the values of a regression's members. */
export const voteFormat = ({ trees }) => tellingApart(trees.map((vote) => vote.value ?? 0));

/** The sides that have votes, each as `{ name, paint, votes, weight }`. */
export function sidesOf(votes, prediction, version) {
  const sides = version.classes ? classSides(version) : numberSides(votes, prediction, version);
  return sides
    .map(({ name, paint, holds }) => ({ name, paint, votes: votes.trees.filter(holds) }))
    .filter((side) => side.votes.length > 0)
    .map((side) => ({ ...side, weight: sum(side.votes.map((vote) => vote.weight)) }));
}

const classSides = ({ classes }) => [
  ...classes.map((label, at) => ({
    name: `${label}`,
    paint: colour(at),
    holds: (vote) => vote.label != null && `${vote.label}` === `${label}`,
  })),
  { name: "Only against a class", paint: "var(--faint)", holds: (vote) => vote.label == null },
];

function numberSides(votes, prediction, version) {
  const [side, names] = isRunningSum(votes, version)
    ? [({ weight, value }) => weight * value, ["Lowers it", "Leaves it", "Raises it"]]
    : [
        ({ value }) => (areEqual(value, prediction.value) ? 0 : value - prediction.value),
        ["Below the prediction", "Equal to the prediction", "Above the prediction"],
      ];
  const paints = [colour(0), "var(--neutral)", colour(1)];
  return names.map((name, at) => ({ name, paint: paints[at], holds: (vote) => Math.sign(side(vote)) === at - 1 }));
}

/** The classes and their probabilities, the likeliest first. */
export const ranked = ({ probabilities }) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
