// The sides that members take: a class each or, for a number, down and up.

import { colour, sum } from "../charts/frame.js";

export const classColour = (version, label) => colour(version.classes.findIndex((each) => `${each}` === `${label}`));

/** Whether the votes are steps from a start, as in boosting, and not shares of an average. */
export function isRunningSum({ link, base, trees }, version) {
  if (version.classes) return link === "softmax";
  return link !== "identity" || Number(base) !== 0 || Math.abs(sum(trees.map((vote) => vote.weight)) - 1) > 1e-6;
}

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
  const [middle, down, up] = isRunningSum(votes, version)
    ? [0, "Lowers it", "Raises it"]
    : [prediction.value, "Below the prediction", "At or above it"];
  return [
    { name: down, paint: colour(0), holds: (vote) => vote.value < middle },
    { name: up, paint: colour(1), holds: (vote) => vote.value >= middle },
  ];
}

/** The classes and their probabilities, the likeliest first. */
export const ranked = ({ probabilities }) => Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
